#include "transport/verbs/address_cache.hpp"

#include "transport/rdma/verbs_devices.hpp"

namespace madbind::verbs {

ibv_ah* address_cache::find(const address& to) {
  const global_route grh = to.grh.value_or(global_route{.hop_limit = 0});
  const key wanted{grh.gid.prefix, raw(grh.gid.guid),
                   std::uint64_t{generation_} << 32 | std::uint64_t{raw(to.lid)} << 16 |
                       std::uint64_t{to.service_level} << 8 | to.path_bits,
                   std::uint64_t{grh.flow_label} << 32 | std::uint64_t{grh.traffic_class} << 16 |
                       std::uint64_t{grh.hop_limit} << 8 | grh.local_gid_index};
  if (const auto known = by_key_.find(wanted); known != by_key_.end()) {
    by_use_.splice(by_use_.end(), by_use_, known->second);
    return known->second->second.get();
  }

  ibv_ah_attr route = to_verbs(to, port_);
  owned<ibv_ah> made{verbs_.create_ah(&domain_, &route), verbs_.destroy_ah};
  if (!made) return nullptr;
  if (by_use_.size() == capacity) {
    by_key_.erase(by_use_.front().first);
    by_use_.pop_front();
  }
  by_key_.emplace(wanted, by_use_.emplace(by_use_.end(), wanted, std::move(made)));
  return by_use_.back().second.get();
}

}  // namespace madbind::verbs
