madbind_layer(rdma
  SOURCES device_errors.cpp loaded_library.cpp signal_set.cpp
  USES madbind_base ${CMAKE_DL_LIBS})
