#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include <madbind/error.hpp>

#include "transport/rdma/loaded_library.hpp"

namespace madbind::verbs {

/// The functions of libibverbs that the transport uses. Posting and polling are inline, and need none.
struct library {
  static result<const library*> load();

  rdma::loaded_library file{"libibverbs.so.1", "libibverbs1 and ibverbs-providers"};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name.
#define MADBIND_VERB(name) decltype(&::ibv_##name) name = file.find<decltype(&::ibv_##name)>("ibv_" #name)
  MADBIND_VERB(get_device_list);
  MADBIND_VERB(free_device_list);
  MADBIND_VERB(open_device);
  MADBIND_VERB(close_device);
  MADBIND_VERB(query_device);
  MADBIND_VERB(query_port);
  MADBIND_VERB(query_gid);
  MADBIND_VERB(query_pkey);
  MADBIND_VERB(get_async_event);
  MADBIND_VERB(ack_async_event);
  MADBIND_VERB(alloc_pd);
  MADBIND_VERB(dealloc_pd);
  MADBIND_VERB(reg_mr);
  MADBIND_VERB(dereg_mr);
  MADBIND_VERB(create_comp_channel);
  MADBIND_VERB(destroy_comp_channel);
  MADBIND_VERB(create_cq);
  MADBIND_VERB(destroy_cq);
  MADBIND_VERB(get_cq_event);
  MADBIND_VERB(ack_cq_events);
  MADBIND_VERB(wc_status_str);
  MADBIND_VERB(create_qp);
  MADBIND_VERB(modify_qp);
  MADBIND_VERB(destroy_qp);
  MADBIND_VERB(create_ah);
  MADBIND_VERB(destroy_ah);
  MADBIND_VERB(init_ah_from_wc);
  MADBIND_VERB(attach_mcast);
  MADBIND_VERB(detach_mcast);
#undef MADBIND_VERB
};

inline result<const library*> library::load() {
  static const library& loaded = *new library;  // Never destroyed: threads may still use it when the program exits.
  if (loaded.file.problem().code()) return loaded.file.problem();
  return &loaded;
}

/// A verbs object, with the function that destroys it.
template <class Object>
using owned = std::unique_ptr<Object, int (*)(Object*)>;

}  // namespace madbind::verbs
