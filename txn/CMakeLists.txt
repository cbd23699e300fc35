madbind_layer(txn
  SOURCES context.cpp driver.cpp engine.cpp message.cpp operation.cpp remnant_table.cpp reply_rules.cpp
          requester.cpp responder.cpp timer_wheel.cpp window_table.cpp
  USES madbind_rmpp)
