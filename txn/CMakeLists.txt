madbind_layer(txn WITH_SUBFOLDERS
  SOURCES context.cpp driver.cpp engine.cpp message.cpp operation.cpp time_wait_table.cpp reply_rules.cpp requester.cpp
          responder.cpp timer_wheel.cpp window_table.cpp
          admission/controller.cpp admission/fair_queue.cpp admission/hold_list.cpp admission/peer_table.cpp
          admission/sweep_gate.cpp
          pacing/device_table.cpp pacing/device_window.cpp pacing/fabric_map.cpp pacing/pacer.cpp pacing/repeatable.cpp
          pacing/retry_queue.cpp
  USES madbind_rmpp)
target_compile_options(madbind_txn PRIVATE $<$<BOOL:${MADBIND_ENGINE_ASSERTS}>:-UNDEBUG>)
set_target_properties(madbind_txn PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
