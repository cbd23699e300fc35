madbind_layer(audit
  SOURCES address_audit.cpp audit.cpp compare.cpp counterparts.cpp credit_loops.cpp forwarding.cpp link_audit.cpp
          manager_audit.cpp multicast_audit.cpp naming.cpp partition_audit.cpp path_audit.cpp rate_norms.cpp route_audit.cpp
          trace.cpp wait_graph.cpp
  USES madbind_ib)
