madbind_layer(transport SOURCES error.cpp port.cpp sim_report.cpp)
madbind_layer(support FOLDER support SOURCES capture.cpp environment.cpp rdma.cpp text.cpp text_file.cpp
  USES madbind_transport fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

# Only their headers are needed: libibumad and libibverbs are loaded when they are first used.
find_path(MADBIND_UMAD_INCLUDE_DIR infiniband/umad.h REQUIRED)
find_path(MADBIND_VERBS_INCLUDE_DIR infiniband/verbs.h REQUIRED)
madbind_layer(umad FOLDER umad
  SOURCES device_file.cpp direct_file.cpp port_list.cpp threaded_file.cpp umad.cpp
  USES madbind_support)
target_include_directories(madbind_umad SYSTEM PRIVATE ${MADBIND_UMAD_INCLUDE_DIR})
madbind_layer(verbs FOLDER verbs SOURCES address_cache.cpp devices.cpp ud_queue.cpp verbs.cpp USES madbind_support)
target_include_directories(madbind_verbs SYSTEM PRIVATE ${MADBIND_VERBS_INCLUDE_DIR})

madbind_layer(topology FOLDER sim/topology
  SOURCES draft.cpp generate.cpp ports_report.cpp rate_options.cpp read.cpp record_reader.cpp topology.cpp write.cpp
  USES madbind_support)
madbind_layer(fabric FOLDER sim/fabric
  SOURCES agent_table.cpp bring_up.cpp counters.cpp forwarding.cpp hardware.cpp impairments.cpp model.cpp
          model_delivery.cpp model_faults.cpp performance_agent.cpp port_control.cpp subnet_agent.cpp traps.cpp
  USES madbind_topology)
madbind_layer(host FOLDER sim/host
  SOURCES connection.cpp embedded_channel.cpp embedded_fabric.cpp fabric_access.cpp protocol.cpp served.cpp served_channel.cpp
          server.cpp session.cpp simulated_time.cpp socket.cpp steady_alarm.cpp
  USES madbind_fabric)
