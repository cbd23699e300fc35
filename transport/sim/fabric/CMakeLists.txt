madbind_layer(fabric
  SOURCES addition.cpp agent_queues.cpp agent_table.cpp bring_up.cpp congestion_agent.cpp context.cpp counters.cpp
          delivery.cpp faults.cpp forwarding.cpp hardware.cpp hooks.cpp host_register.cpp impairments.cpp inventory.cpp
          lid_register.cpp model.cpp performance_agent.cpp port_control.cpp port_status.cpp readiness.cpp report_names.cpp
          roll_call.cpp snapshots.cpp subnet_agent.cpp transit.cpp traps.cpp
  USES madbind_topology madbind_capture)
# One unit, so that a packet's way through the parts is inlined.
set_target_properties(madbind_fabric PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
