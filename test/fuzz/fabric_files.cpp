// The files that describe a running fabric, and everything that is done with a snapshot from one.
#include <madbind/inspect/checks.hpp>

#include "targets.hpp"
#include "transport/sim/fabric/model.hpp"
#include "transport/sim/topology/dumps.hpp"
#include "transport/sim/topology/generate.hpp"
#include "transport/sim/topology/saved_format.hpp"
#include "transport/sim/topology/tables.hpp"

namespace madbind::fuzz {
namespace {

constexpr limits small_files{.topology_bytes = 1 << 20, .topology_nodes = 64};

void use_in_every_way(const inspect::snapshot& found) {
  const std::string written = sim::saved_text(found);
  check(sim::saved_text(sim::parse_saved(written, "output", small_files).value()) == written);

  for (const inspect::finding& next : audit(found)) check(!next.text.empty());
  (void)not_checked(found);
  (void)trace(found, {0, 1}, lid{2});
  (void)contacts_of(found, {0, 1});
  sim::model running{sim::topology_of(found), 1};
  const inspect::snapshot again = running.snapshot();
  (void)compare(found, again);
  (void)audit(again);
  (void)running.readiness(0);
  (void)running.apply(sim::faults::bring_up{});
}

void use_unless_refused(const std::function<sim::topology()>& read) {
  std::optional<sim::topology> found;
  try {
    found = read();
  } catch (const failure& refusal) {
    return check(*refusal.what() != '\0');
  }
  use_in_every_way(*found);
}

}  // namespace

void saved_fabric(input text) {
  (void)sim::parse_saved(text.rest, "input", small_files);
  // No change would get past the checksum.
  const std::string edited = std::string{text.rest.substr(0, text.rest.rfind("\nend "))} + "\nend edited\n";
  if (const result<inspect::snapshot> found = sim::parse_saved(edited, "input", small_files)) use_in_every_way(*found);
}

void subnet_list(input text) {
  if (sim::is_subnet_list(text.rest))
    use_unless_refused([text] { return sim::read_subnet_list(text.rest, "input", small_files); });
}

void db_csv(input text) {
  use_unless_refused([text] { return sim::read_db_csv(text.rest, "input", small_files); });
}

void cable_plan(input text) {
  use_unless_refused([text] { return sim::read_cable_plan(text.rest, "input", small_files); });
}

void table_dump(input text) {
  use_unless_refused([text] {
    sim::model running{sim::generate_topology("fat-tree:4,radix=4", small_files).value(), 1};
    (void)running.apply(sim::faults::bring_up{});
    sim::topology layout = sim::topology_of(running.snapshot());
    layout.depth = inspect::depth::cables;
    for (sim::topology::node& node : layout.nodes) node.routes.clear();
    sim::table_collector tables{layout};
    tables.read(std::string{text.rest}, "input");
    tables.finish();
    return layout;
  });
}

}  // namespace madbind::fuzz
