madbind_layer(fabric
  SOURCES agent_queues.cpp agent_table.cpp bring_up.cpp counters.cpp forwarding.cpp hardware.cpp impairments.cpp
          model.cpp model_delivery.cpp model_faults.cpp performance_agent.cpp port_control.cpp report_names.cpp
          snapshots.cpp subnet_agent.cpp traps.cpp
  USES madbind_topology madbind_capture)
