#pragma once

#include <deque>
#include <optional>

#include "common.hpp"
#include "world.hpp"

namespace madbind::simulation {

/// The links and lookups of one program. Its links go on after it has stopped.
class services {
public:
  services(vendor& ports, ledger& open, tally& seen);

  /// Stands in for the SA: it takes any subscription, and knows a path to any LID.
  void become_administrator();
  void connect(lid peer);
  void look_up(lid wanted);
  void stop();

private:
  using link_end = std::optional<link::connection>;

  void accept();
  void read_link(link_end& end, std::size_t number);
  void administer();

  vendor& ports_;
  ledger& open_;
  tally& seen_;
  std::optional<bind_handle> administrator_;
  std::optional<link::listener> listener_;
  std::optional<resolver> names_;
  std::deque<link_end> links_;
};

}  // namespace madbind::simulation
