#include "tools/commands/discover/walk.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>
#include <chrono>
#include <numeric>
#include <tuple>

#include "tools/commands/discover/sweep.hpp"
#include "transport/sim/topology/fdr10.hpp"

namespace madbind::tools {
namespace {

namespace port_bits = wire::port_bits;
using sim::extended_port_info;
using sim::no_node;
using sim::node_index;
using sim::port_ref;
using sim::topology;

/// NodeInfo is asked of what lies beyond the port, and anything else of the port's own node.
struct walk_step {
  attribute about;
  port_ref port;
};

// Other makers may give the attribute's number another meaning. Bull sells the same chips.
bool may_have_fdr10(const topology::node& node) noexcept {
  return node.vendor_id == 0x2c9 || node.vendor_id == 0x119f ||
         (node.device_id >= 0xc738 && node.device_id <= 0xc73b) ||
         (node.device_id >= 0x1003 && node.device_id <= 0x101b);
}

class walker final : sweep<walk_step> {
public:
  walker(bind_handle smi, std::size_t window) : sweep{std::move(smi), window} {}

  findings finish() && {
    ask({smp_attribute::node_info, {}});
    run([this] { return fmt::format("{} nodes found, {} questions left", nodes().size(), questions_left()); });
    borrow_missing_rates();
    found_.order.resize(nodes().size());
    std::iota(found_.order.begin(), found_.order.end(), node_index{});
    const auto rank = [this](node_index index) { return std::pair{!nodes()[index].is_switch(), nodes()[index].guid}; };
    std::ranges::sort(found_.order, {}, rank);
    std::ranges::sort(found_.gaps, {},
                      [&rank](const gap& next) { return std::pair{rank(next.at.node), next.at.number}; });
    return std::move(found_);
  }

private:
  struct notes {
    port_ref reached_from;
    std::uint32_t capabilities = 0;  ///< A switch has these two on port 0 alone.
    std::uint16_t capabilities2 = 0;
  };

  std::vector<topology::node>& nodes() noexcept { return found_.fabric.nodes; }
  topology::port& port_at(port_ref port) { return nodes()[port.node].ports[port.number]; }

  /// The last hop of the route. A CA answers only for the port that it is asked through.
  port_ref last_hop(const walk_step& step) {
    if (step.about == smp_attribute::node_info) return step.port;
    const bool by_own_cable = !nodes()[step.port.node].is_switch() && step.port != found_.fabric.vantage;
    return by_own_cable ? port_at(step.port).peer : notes_[step.port.node].reached_from;
  }

  std::optional<asking> phrase(const walk_step& step) override {
    const bool explores = step.about == smp_attribute::node_info;
    if (explores && step.port.node != no_node && port_at(step.port).linked()) return std::nullopt;
    boost::container::static_vector<std::uint8_t, wire::max_hops> route;
    for (port_ref hop = last_hop(step); hop.node != no_node; hop = notes_[hop.node].reached_from) {
      if (route.size() == wire::max_hops) {
        found_.gaps.push_back({step.port, explores, "it is more than 63 hops away"});
        return std::nullopt;
      }
      route.push_back(hop.number);
    }
    std::ranges::reverse(route);
    const bool of_port = step.about == smp_attribute::port_info || step.about == extended_port_info;
    message smp{mgmt_class::subnet_directed, method::get, step.about, of_port ? step.port.number : 0U};
    smp.set_route({route.data(), route.size()});
    return asking{directed, std::move(smp)};
  }

  void answered(const walk_step& step, const message& reply) override {
    if (step.about == smp_attribute::node_info) return meet(step.port, reply.data_as<wire::node_info>());
    if (step.about == smp_attribute::port_info) return note_port(step.port, reply.data_as<wire::port_info>());
    topology::node& node = nodes()[step.port.node];
    if (step.about == smp_attribute::node_description) {
      const auto& text = reply.data_as<wire::node_description>().text;
      node.description.assign(text.begin(), std::ranges::find(text, '\0'));
    } else if (step.about == smp_attribute::switch_info) {
      node.enhanced_port0 = wire::switch_bits::enhanced_port0.in(reply.data_as<wire::switch_info>());
    } else if ((reply.data_as<sim::extended_port_data>().speed_active & sim::extended_port_data::fdr10) != 0) {
      port_at(step.port).rate.speed = sim::link_speed::fdr10;
    }
  }

  void unanswered(const walk_step& step, const error& why) override {
    if (step.port.node == no_node) throw failure{why};
    if (step.about == extended_port_info && why.code() == errc::unsupported) return;
    if (step.about == smp_attribute::port_info) unknown_rates_.push_back(step.port);
    found_.gaps.push_back({step.port, step.about == smp_attribute::node_info, why.message()});
  }

  void meet(port_ref from, const wire::node_info& info) {
    const bool is_switch = info.type == node_type::switch_node;
    const bool known_type = is_switch || info.type == node_type::channel_adapter || info.type == node_type::router;
    const bool may_be_port0 = is_switch && from.node == no_node;
    if (!known_type || info.port_count == 0 || info.local_port > info.port_count ||
        (info.local_port == 0 && !may_be_port0))
      return unanswered({smp_attribute::node_info, from}, {errc::invalid_reply, "its NodeInfo makes no sense"});

    const auto [entry, is_new] = by_guid_.try_emplace(info.node_guid, static_cast<node_index>(nodes().size()));
    const port_ref here{entry->second, may_be_port0 ? std::uint8_t{} : info.local_port};
    if (is_new) add_node(from, here, info);
    const topology::node& node = nodes()[here.node];
    if (from.node == no_node) {
      found_.fabric.vantage = here;
    } else if (node.type != info.type || node.port_count() != info.port_count || conflicts(from, here)) {
      return found_.gaps.push_back({from, true, "it has the GUID of another node, " + to_string(node.guid)});
    } else {
      port_at(from).peer = here;
      port_at(here).peer = from;
    }
    if (is_switch) return;
    port_at(here).guid = guid{info.port_guid.value()};
    ask({smp_attribute::port_info, here});
  }

  bool conflicts(port_ref one, port_ref other) {
    return (port_at(one).linked() && port_at(one).peer != other) ||
           (port_at(other).linked() && port_at(other).peer != one);
  }

  void add_node(port_ref from, port_ref here, const wire::node_info& info) {
    topology::node& node = nodes().emplace_back(topology::node{.type = info.type,
                                                               .device_id = info.device_id,
                                                               .vendor_id = info.vendor_id,
                                                               .guid = guid{info.node_guid.value()},
                                                               .system_guid = guid{info.system_image_guid.value()}});
    node.ports.resize(info.port_count + 1U);
    notes_.push_back({from});
    const port_ref own{here.node, node.is_switch() ? std::uint8_t{} : here.number};
    ask({smp_attribute::node_description, own});
    if (!node.is_switch()) return;
    node.ports[0].guid = guid{info.port_guid.value()};
    ask({smp_attribute::switch_info, own});
    ask({smp_attribute::port_info, own});
  }

  void note_port(port_ref port, wire::port_info info) {
    const topology::node& node = nodes()[port.node];
    topology::port& end = port_at(port);
    notes& known = notes_[port.node];
    if (!node.is_switch() || port.number == 0) {
      end.lid = lid{info.lid.value()};
      end.lmc = port_bits::lmc.in(info);
      known.capabilities = info.capabilities;
      known.capabilities2 = info.capabilities2;
    }
    if (port.number == 0) {
      for (unsigned number = 1; number <= node.port_count(); ++number)
        ask({smp_attribute::port_info, {port.node, static_cast<std::uint8_t>(number)}});
      return;
    }
    if (port_bits::physical_state.in(info) != wire::physical_state::link_up) return;
    // These fields mean nothing unless the capabilities announce them.
    if ((known.capabilities & wire::capability::extended_speeds) == 0) port_bits::speed_ext_active.set(info, 0);
    if ((known.capabilities & wire::capability::second_mask) == 0 ||
        (known.capabilities2 & wire::capability2::extended_speeds2) == 0) {
      port_bits::speed_ext2_active.set(info, 0);
    }
    end.rate = sim::active_rate_in(info);
    if (end.rate.speed == sim::link_speed::qdr && may_have_fdr10(node)) ask({extended_port_info, port});
    if (node.is_switch() || port == found_.fabric.vantage) ask({smp_attribute::node_info, port});
  }

  void borrow_missing_rates() {
    for (const port_ref port : unknown_rates_) {
      const topology::node& node = nodes()[port.node];
      const bool all_ports = port.number == 0;
      for (unsigned number = all_ports ? 1 : port.number; number <= (all_ports ? node.port_count() : port.number);
           ++number) {
        topology::port& end = port_at({port.node, static_cast<std::uint8_t>(number)});
        if (end.linked()) end.rate = port_at(end.peer).rate;
      }
    }
  }

  findings found_;
  std::vector<notes> notes_;
  boost::unordered_flat_map<std::uint64_t, node_index> by_guid_;
  std::vector<port_ref> unknown_rates_;
};

}  // namespace

// Among so many requests some are unlucky, so there are more tries than usual in about the usual time.
request_options walk_arguments::requests() const {
  return {.timeout = port.requests.timeout.value_or(std::chrono::milliseconds{25}),
          .retries = port.requests.retries.value_or(6)};
}

void add_walk_options(command& to, walk_arguments& into) {
  to.number<std::size_t>("--window", "N", "At most this many requests in flight", into.window, 1, 4096);
  add_port_options(to, into.port);
}

findings walk(const vendor& ports, const walk_arguments& given) {
  // The library paces them. Questions come a switch at a time, so it needs many to keep several switches busy.
  constexpr std::size_t usually_pending = 1024;
  bind_handle smi = ports.bind({.mgmt_class = mgmt_class::subnet_directed, .requests = given.requests()}).value();
  return walker{std::move(smi), given.window.value_or(usually_pending)}.finish();
}

std::string place_of(const topology& fabric, port_ref port) {
  const topology::node& node = fabric.nodes[port.node];
  return fmt::format("\"{}\" ({}) port {}", node.description, to_string(node.guid), port.number);
}

std::string sentence_for(const findings& found, const gap& missing) {
  return fmt::format("{}{}: {}", missing.beyond ? "the node beyond " : "", place_of(found.fabric, missing.at),
                     missing.cause);
}

}  // namespace madbind::tools
