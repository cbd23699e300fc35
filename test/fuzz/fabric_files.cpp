// The files that describe a running fabric, and everything that is done with a snapshot from one.
#include <madbind/inspect/checks.hpp>
#include <madbind/inspect/traffic.hpp>

#include "targets.hpp"
#include "transport/sim/fabric/model.hpp"
#include "transport/sim/topology/dumps.hpp"
#include "transport/sim/topology/generate.hpp"
#include "transport/sim/topology/partition_file.hpp"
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
  (void)partitions_of(found);
  (void)changes_between(found, again);
  if (const auto same = changes_between(found, found))
    check(same->gained_pairs + same->lost_pairs + same->moved_pairs == 0);
  (void)running.readiness(0);
  (void)running.apply(sim::faults::bring_up{});
}

const inspect::snapshot& small_tree() {
  static const inspect::snapshot tree = [] {
    sim::model running{sim::generate_topology("fat-tree:4,radix=4", small_files).value(), 1};
    (void)running.apply(sim::faults::bring_up{});
    return running.snapshot();
  }();
  return tree;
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
    sim::topology layout = sim::topology_of(small_tree());
    layout.depth = inspect::depth::cables;
    for (sim::topology::node& node : layout.nodes) node.routes.clear();
    sim::table_collector tables{layout};
    tables.read(std::string{text.rest}, "input");
    tables.finish();
    return layout;
  });
}

void partition_file(input text) try {
  const inspect::partition_plan plan = sim::read_partition_file(text.rest, "input", small_tree());
  check(partitioning_of(small_tree(), &plan).has_value());
} catch (const failure& refusal) {
  check(*refusal.what() != '\0');
}

void host_list(input text) {
  const inspect::name_index names{small_tree()};
  if (const auto hosts = names.hosts_in(text.rest)) check(names.hosts_in(names.list_of(*hosts)).value() == *hosts);
}

}  // namespace madbind::fuzz
