madbind_layer(verbs
  SOURCES address_cache.cpp ud_queue.cpp verbs.cpp
  USES madbind_rdma)
