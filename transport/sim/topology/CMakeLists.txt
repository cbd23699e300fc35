madbind_layer(topology
  SOURCES capacities.cpp directives.cpp draft.cpp generate.cpp other_formats.cpp ports_report.cpp rate_options.cpp read.cpp
          record_reader.cpp saved_reader.cpp saved_writer.cpp topology.cpp
  USES madbind_ib)
