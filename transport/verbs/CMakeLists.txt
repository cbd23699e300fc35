# Only the header is needed: libibverbs is loaded when it is first used.
find_path(MADBIND_VERBS_INCLUDE_DIR infiniband/verbs.h REQUIRED)

madbind_layer(verbs
  SOURCES address_cache.cpp devices.cpp ud_queue.cpp verbs.cpp
  USES madbind_rdma)
target_include_directories(madbind_verbs SYSTEM PUBLIC ${MADBIND_VERBS_INCLUDE_DIR})
