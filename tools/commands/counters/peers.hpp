#pragma once

#include <map>
#include <string>
#include <vector>

#include <madbind/inspect/snapshot.hpp>

#include "tools/cli/key_files.hpp"
#include "tools/cli/walking.hpp"

namespace madbind::tools {

/// Who is at the other end of each port's cable or, for a port that is down, was last seen there.
class peers {
public:
  /// `earlier` is a topology of any kind, or empty for what OpenSM remembers. Throws if it cannot be read.
  peers(const std::string& earlier, const walk_arguments& given);

  void fit_to(const inspect::snapshot& fabric);
  /// The peer's GUID, description and port, as far as they are known.
  [[nodiscard]] std::vector<cell> cells_for(const inspect::snapshot& fabric, inspect::port_ref port) const;

private:
  inspect::snapshot earlier_;
  std::map<cable_end, cable_end> remembered_;
  std::map<inspect::port_ref, std::vector<cell>> last_seen_;
};

}  // namespace madbind::tools
