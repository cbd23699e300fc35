#include "transport/sim/embedded/fabric_access.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "transport/capture/pcap_file.hpp"
#include "transport/sim/embedded/memory.hpp"
#include "transport/sim/fabric/model.hpp"

namespace madbind::sim {
namespace {

// The node is looked up anew each time: a served fabric of the same name may have replaced the one before.
class node_transport final : public transport {
public:
  node_transport(std::shared_ptr<fabric_access> fabric, std::vector<base::adapter> adapters, const opening& as)
      : fabric_{std::move(fabric)}, adapters_{std::move(adapters)}, as_{as} {}

  [[nodiscard]] std::string_view name() const override { return "sim"; }
  [[nodiscard]] std::shared_ptr<time_source> time() override { return fabric_->time(); }

  result<std::vector<port_info>> ports() override {
    std::vector<port_info> infos;
    for (const base::adapter& one : adapters_) {
      const auto found = fabric_->ports_at(one.node);
      if (!found) return found.error();
      for (const port_status& next : *found) infos.emplace_back(next.info).device = one.device;
    }
    return infos;
  }

  result<std::unique_ptr<channel>> open(const port_info& which, std::function<void()> wake) override {
    const auto named = std::ranges::find(adapters_, which.device, &base::adapter::device);
    const base::adapter& chosen = named == adapters_.end() ? adapters_.front() : *named;
    auto opened = fabric_->open(chosen.node, which.number, as_, std::move(wake));
    if (!opened) return opened.error();
    (*opened)->device = chosen.device;
    return std::move(*opened);
  }

  result<std::shared_ptr<transport>> private_queue_pairs(pkey partition) override {
    return std::make_shared<node_transport>(fabric_, adapters_, opening{.private_partition = partition});
  }

private:
  std::shared_ptr<fabric_access> fabric_;
  std::vector<base::adapter> adapters_;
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

result<std::shared_ptr<transport>> attach_at(std::shared_ptr<fabric_access> fabric,
                                             std::vector<base::adapter> adapters) {
  auto made = std::make_shared<node_transport>(std::move(fabric), std::move(adapters), opening{});
  if (const auto found = made->ports(); !found) return found.error();
  return made;
}

}  // namespace madbind::sim
