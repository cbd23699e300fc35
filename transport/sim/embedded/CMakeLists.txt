madbind_layer(embedded
  SOURCES embedded_channel.cpp embedded_fabric.cpp fabric_access.cpp memory.cpp simulated_time.cpp steady_alarm.cpp
  USES madbind_fabric)
