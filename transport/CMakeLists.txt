madbind_layer(transport SOURCES error.cpp port.cpp)
madbind_layer(support FOLDER support SOURCES environment.cpp text.cpp USES madbind_transport fmt::fmt Threads::Threads)

madbind_layer(topology FOLDER sim/topology
  SOURCES draft.cpp generate.cpp rate_options.cpp read.cpp record_reader.cpp topology.cpp
  USES madbind_support)
madbind_layer(fabric FOLDER sim/fabric
  SOURCES agent_table.cpp forwarding.cpp hardware.cpp model.cpp port_control.cpp subnet_agent.cpp traps.cpp
  USES madbind_topology)
madbind_layer(host FOLDER sim/host
  SOURCES connection.cpp embedded.cpp protocol.cpp served.cpp server.cpp session.cpp simulated_time.cpp socket.cpp
  USES madbind_fabric)
