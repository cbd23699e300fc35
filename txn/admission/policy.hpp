#pragma once

#include <cstddef>

#include <madbind/options.hpp>

namespace madbind::txn::admission {

struct policy : admission_options {
  /// Further places, which only quick queries may take.
  std::size_t quick_places = 0;
  /// The program is known to end every query, by a reply or by engine::release. Any other may have ignored one.
  bool ends_every_query = false;
  /// It is for Sets and Deletes. A peer's then leave in the order of their arrival, since they do not commute.
  bool is_for_changes = false;
};

}  // namespace madbind::txn::admission
