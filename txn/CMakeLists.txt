madbind_layer(txn
  SOURCES context.cpp device_table.cpp device_window.cpp driver.cpp engine.cpp fabric_map.cpp message.cpp operation.cpp
          pacer.cpp remnant_table.cpp reply_rules.cpp requester.cpp responder.cpp timer_wheel.cpp window_table.cpp
  USES madbind_rmpp)
