# Only the header is needed: libibumad is loaded when it is first used.
find_path(MADBIND_UMAD_INCLUDE_DIR infiniband/umad.h REQUIRED)

madbind_layer(umad
  SOURCES device_file.cpp direct_file.cpp port_list.cpp threaded_file.cpp umad.cpp
  USES madbind_rdma)
target_include_directories(madbind_umad SYSTEM PUBLIC ${MADBIND_UMAD_INCLUDE_DIR})
