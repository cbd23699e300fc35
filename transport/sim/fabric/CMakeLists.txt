madbind_layer(fabric
  SOURCES agent_queues.cpp agent_table.cpp bring_up.cpp congestion_agent.cpp counters.cpp forwarding.cpp hardware.cpp impairments.cpp
          lid_register.cpp model.cpp model_cabling.cpp model_delivery.cpp model_faults.cpp model_hooks.cpp
          performance_agent.cpp port_control.cpp readiness.cpp report_names.cpp snapshots.cpp subnet_agent.cpp traps.cpp
  USES madbind_topology madbind_capture)
