// The format of `madbind save`, and everything that is done with a snapshot from it.
#include <madbind/inspect/checks.hpp>

#include "targets.hpp"
#include "transport/sim/fabric/model.hpp"
#include "transport/sim/topology/saved_format.hpp"

namespace madbind::fuzz {

void saved_fabric(input text) {
  const limits bounds{.topology_bytes = 1 << 20, .topology_nodes = 64};
  (void)sim::parse_saved(text.rest, "input", bounds);
  // No change would get past the checksum.
  const std::string edited = std::string{text.rest.substr(0, text.rest.rfind("\nend "))} + "\nend edited\n";
  const result<inspect::snapshot> found = sim::parse_saved(edited, "input", bounds);
  if (!found) return;
  const std::string written = sim::saved_text(*found);
  check(sim::saved_text(sim::parse_saved(written, "output", bounds).value()) == written);

  for (const inspect::finding& next : audit(*found)) check(!next.text.empty());
  (void)trace(*found, {0, 1}, lid{2});
  sim::model running{sim::topology_of(*found), 1};
  const inspect::snapshot again = running.snapshot();
  (void)compare(*found, again);
  (void)audit(again);
  (void)running.apply(sim::faults::bring_up{});
}

}  // namespace madbind::fuzz
