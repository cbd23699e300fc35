madbind_layer(verbs
  SOURCES address_cache.cpp rc_queue.cpp ud_queue.cpp verbs.cpp
  USES madbind_rdma)
