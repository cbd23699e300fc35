#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <list>
#include <tuple>

#include <madbind/address.hpp>

#include "transport/rdma/verbs_library.hpp"

namespace madbind::verbs {

/// Address handles, which are slow to make. When it is full, the one that has been unused for longest goes.
class address_cache {
public:
  /// More than a send queue holds, so that the handle which goes is never one that a posted send still uses.
  static constexpr std::size_t capacity = 1024;

  address_cache(const library& verbs, ibv_pd& domain, std::uint8_t port) noexcept
      : verbs_{verbs}, domain_{domain}, port_{port} {}

  /// Null on failure, with errno set.
  ibv_ah* find(const address& to);

  /// Handles made so far are not used again, since the port's own addresses have changed.
  void outdate() noexcept { ++generation_; }

private:
  using key = std::tuple<std::uint64_t, std::uint64_t, std::uint64_t, std::uint64_t>;
  using entry = std::pair<key, owned<ibv_ah>>;

  const library& verbs_;
  ibv_pd& domain_;
  std::uint8_t port_;
  std::uint32_t generation_ = 0;
  std::list<entry> by_use_;
  boost::unordered_flat_map<key, std::list<entry>::iterator> by_key_;
};

}  // namespace madbind::verbs
