#include "transport/sim/embedded/fabric_access.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "transport/base/environment.hpp"
#include "transport/capture/pcap_file.hpp"
#include "transport/sim/embedded/memory.hpp"
#include "transport/sim/fabric/model.hpp"

namespace madbind::sim {
namespace {

// The node is looked up anew each time: a served fabric of the same name may have replaced the one before.
class node_transport final : public transport {
public:
  node_transport(std::shared_ptr<fabric_access> fabric, std::string_view node, const opening& as)
      : fabric_{std::move(fabric)}, node_{node}, as_{as} {}

  [[nodiscard]] std::string_view name() const override { return "sim"; }
  [[nodiscard]] std::shared_ptr<time_source> time() override { return fabric_->time(); }

  result<std::vector<port_info>> ports() override {
    const auto found = fabric_->ports_at(node_);
    if (!found) return found.error();
    std::vector<port_info> infos;
    for (const port_status& next : *found) infos.emplace_back(next.info).device = base::simulated_device();
    return infos;
  }

  result<std::unique_ptr<channel>> open(const port_info& which, std::function<void()> wake) override {
    auto opened = fabric_->open(node_, which.number, as_, std::move(wake));
    if (!opened) return opened.error();
    return std::move(*opened);
  }

  result<std::shared_ptr<transport>> private_queue_pairs(pkey partition) override {
    return std::make_shared<node_transport>(fabric_, node_, opening{.private_partition = partition});
  }

private:
  std::shared_ptr<fabric_access> fabric_;
  std::string node_;
  opening as_;
};

}  // namespace

result<statistics> fabric_report::checked() const {
  if (capture_failure != 0) return capture::incomplete_capture(capture_failure);
  return stats;
}

result<void> add_to(model& fabric, const std::vector<source_file>& part, std::size_t most_nodes) {
  // Whoever has read the files has kept to its own limits on their size and depth.
  const limits bounds{.topology_bytes = SIZE_MAX,
                      .topology_nodes = most_nodes,
                      .include_depth = std::min<std::size_t>(part.size(), 256)};
  const result<topology> layout = reload_topology(part, bounds, extent::part);
  const result<void> room = layout ? check_memory_for(*layout) : layout.error();
  return room ? fabric.add(*layout, most_nodes) : room;
}

result<std::shared_ptr<transport>> attach_at(std::shared_ptr<fabric_access> fabric, std::string_view node) {
  if (const auto found = fabric->ports_at(node); !found) return found.error();
  return std::make_shared<node_transport>(std::move(fabric), node, opening{});
}

}  // namespace madbind::sim
