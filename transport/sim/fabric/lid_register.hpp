#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <string>
#include <vector>

#include "transport/sim/fabric/hardware.hpp"
#include "transport/sim/fabric/violation_log.hpp"

namespace madbind::sim {

/// Finds the LIDs that are given twice in one subnet, of which what is hung is no part. An SM that renumbers ports has
/// to give a LID to one port before it takes it from another, so a clash is forgiven if the earlier holder soon moves.
class lid_register {
public:
  explicit lid_register(const node_list& nodes) noexcept : nodes_{nodes} {}

  /// A Set has given `end` its LID, which `is_new` to it or not.
  void given(const port& end, bool is_new, time_point now);
  /// LIDs have changed in some other way.
  void lids_changed() noexcept { holders_.clear(); }
  void links_changed() noexcept { subnets_.clear(); }

  void report(violation_log& log) const;

private:
  struct clash {
    const port* given;
    const port* holder;
    bool either_may_move;  ///< Both had the LID before.
    bool stands;
    time_point since;
    std::string text;
  };

  void enter(const port& end);
  void forgive(const port& moved, time_point now);
  [[nodiscard]] bool share_a_subnet(const port& one, const port& other);
  [[nodiscard]] node_index subnet_of(const port& end);

  const node_list& nodes_;
  /// By LID, with ports that have moved on among them. It is made when it is needed, as is `subnets_`.
  std::vector<boost::container::small_vector<const port*, 1>> holders_;
  std::vector<node_index> subnets_;  ///< For each switch, the first that it is joined to.
  std::vector<clash> clashes_;
  std::uint64_t unlisted_ = 0;
};

}  // namespace madbind::sim
