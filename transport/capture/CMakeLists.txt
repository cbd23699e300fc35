madbind_layer(capture
  SOURCES pcap_file.cpp recorder.cpp
  USES madbind_base)
