madbind_layer(topology
  SOURCES draft.cpp generate.cpp ports_report.cpp rate_options.cpp read.cpp record_reader.cpp topology.cpp write.cpp
  USES madbind_base)
