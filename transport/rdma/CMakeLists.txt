# Only the header is needed: libibverbs is loaded when it is first used.
find_path(MADBIND_VERBS_INCLUDE_DIR infiniband/verbs.h REQUIRED)

madbind_layer(rdma
  SOURCES device_errors.cpp loaded_library.cpp port_monitors.cpp port_watcher.cpp signal_set.cpp verbs_devices.cpp
  USES madbind_ib ${CMAKE_DL_LIBS})
target_include_directories(madbind_rdma SYSTEM PUBLIC ${MADBIND_VERBS_INCLUDE_DIR})
