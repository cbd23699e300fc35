#include "transport/sim/embedded/fabric_access.hpp"

#include <string>
#include <utility>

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
    const auto found = fabric_->inspect(node_);
    if (!found) return found.error();
    std::vector<port_info> infos;
    for (const flat_port& next : *found) infos.push_back(restore(next));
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

result<std::shared_ptr<transport>> attach_at(std::shared_ptr<fabric_access> fabric, std::string_view node) {
  if (const auto found = fabric->inspect(node); !found) return found.error();
  return std::make_shared<node_transport>(std::move(fabric), node, opening{});
}

}  // namespace madbind::sim
