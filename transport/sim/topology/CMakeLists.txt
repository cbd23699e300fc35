madbind_layer(topology
  SOURCES cable_plan.cpp cabling.cpp capacities.cpp csv.cpp db_csv.cpp directives.cpp draft.cpp generate.cpp other_formats.cpp
          partition_file.cpp ports_report.cpp rate_options.cpp read.cpp record_reader.cpp saved_reader.cpp saved_writer.cpp
          subnet_list.cpp table_dumps.cpp tables.cpp topology.cpp
  USES madbind_traffic)
