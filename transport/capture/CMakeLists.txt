madbind_layer(capture
  SOURCES keys.cpp pcap_file.cpp recorder.cpp
  USES madbind_ib)
