// A small subnet manager. It gives out LIDs, programs shortest paths, activates the links, and sweeps again when a trap
// says that a link has changed. It also serves node and path records. With --once, it exits after the first sweep.
//     madbind run -- sh -c './subnet_manager & madbind wait; saquery; madbind audit'
#include <algorithm>
#include <bit>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <iostream>
#include <map>
#include <set>
#include <vector>

#include <madbind/inspect/checks.hpp>
#include <madbind/inspect/walk.hpp>
#include <madbind/sa/selection.hpp>
#include <madbind/smp/request.hpp>

using namespace madbind;
using namespace std::chrono_literals;
namespace asio = boost::asio;
using inspect::node_index;
using inspect::port_ref;
using inspect::snapshot;

/// Every port that is up. With `ends_only`, just those that have a LID of their own.
std::vector<port_ref> ports_of(const snapshot& fabric, bool ends_only) {
  std::vector<port_ref> ports;
  for (node_index index = 0; index < fabric.nodes.size(); ++index) {
    const snapshot::node& node = fabric.nodes[index];
    if (node.is_switch()) ports.push_back({index, 0});
    if (node.is_switch() && ends_only) continue;
    for (unsigned number = 1; number <= node.port_count(); ++number) {
      if (node.ports[number].linked()) ports.push_back({index, static_cast<std::uint8_t>(number)});
    }
  }
  return ports;
}

/// Routes an end port's LID from every switch, by a shortest path. The LID chooses among equal ones.
void route_to(snapshot& fabric, port_ref end) {
  const std::size_t to = raw(fabric.at(end).lid);
  const port_ref last = end.number == 0 ? end : fabric.at(end).peer;
  if (!fabric.nodes[last.node].is_switch()) return;
  fabric.nodes[last.node].routes[to] = last.number;
  std::map<node_index, unsigned> distances{{last.node, 0}};
  std::vector<node_index> reached{last.node};
  for (std::size_t next = 0; next < reached.size(); ++next) {
    snapshot::node& here = fabric.nodes[reached[next]];
    const unsigned distance = distances[reached[next]];
    std::vector<std::uint8_t> exits;
    for (unsigned number = 1; number <= here.port_count(); ++number) {
      const node_index neighbor = here.ports[number].peer.node;
      if (neighbor == inspect::no_node || !fabric.nodes[neighbor].is_switch()) continue;
      const auto [known, is_new] = distances.try_emplace(neighbor, distance + 1);
      if (is_new) reached.push_back(neighbor);
      if (known->second < distance) exits.push_back(static_cast<std::uint8_t>(number));
    }
    if (!exits.empty()) here.routes[to] = exits[to % exits.size()];
  }
}

/// Both ends of a link must use an MTU and a number of lanes that both can do.
void agree_with_neighbor(const snapshot& fabric, port_ref port, smp::port_info& info) {
  const snapshot::port& far = fabric.at(fabric.at(port).peer);
  info.neighbor_mtu = std::min(info.neighbor_mtu, sa::mtu_of(far.mtu).value_or(info.neighbor_mtu));
  const auto far_lanes = static_cast<std::uint8_t>(std::bit_width(far.data_lanes - 1U) + 1);  // PortInfo's code.
  info.operational_vls = std::min(info.operational_vls, far_lanes);
}

class manager {
public:
  explicit manager(const asio::any_io_executor& executor) : ports_{vendor::open(executor).value()}, pause_{executor} {
    smi_.set_sm(true).value();
  }

  asio::awaitable<void> keep_sweeping(bool once) {
    for (;;) {
      changed_ = false;
      try {
        co_await sweep();
        std::cout << nodes_.size() << " LIDs are up\n" << std::flush;
        pause_.expires_after(10s);  // A trap can be lost.
      } catch (const failure& problem) {
        if (once || problem.code() == errc::port_gone) throw;
        std::cerr << problem.what() << '\n';
        pause_.expires_after(1s);
      }
      if (once) co_return;
      if (!changed_) co_await pause_.async_wait(asio::as_tuple(asio::use_awaitable));
    }
  }

  /// Traps, and other managers' questions about this one.
  asio::awaitable<void> serve_smps(mgmt_class of) {
    bind_handle bind = ports_.bind({.mgmt_class = of, .methods = {method::get, method::trap}}).value();
    for (;;) {
      const message request = co_await bind.async_receive();
      message reply = make_reply(request);
      if (request.method() == method::trap) {
        reply.set_data(request.data());  // This TrapRepress stops the device from repeating it.
        if (smp::decode<smp::notice>(request).trap == sa::trap::link_state_changed) sweep_soon();
      } else if (request.attribute() == smp_attribute::sm_info) {
        smp::encode(
            smp::sm_info{.guid = bind.port().guid, .activity_count = ++activity_, .state = smp::sm_state::master},
            reply);
      } else {
        reply = make_reply(request, mad_status::unsupported_attribute);
      }
      bind.async_reply(reply, [](error_code, const message&) {});
    }
  }

  /// No trap can come when it is our own link that has changed.
  asio::awaitable<void> watch_own_port() {
    for (;;) {
      co_await smi_.async_port_event();
      if (smi_.port().state == port_state::init) sweep_soon();
    }
  }

  asio::awaitable<void> serve_sa() {
    const method_set methods{method::get, method::get_table};
    bind_handle bind = ports_.bind({.mgmt_class = mgmt_class::subnet_admin, .methods = methods}).value();
    for (;;) {
      const message request = co_await bind.async_receive();
      // Without waiting, so that a slow reader of one table holds up nobody else.
      bind.async_reply(request.attribute() == sa::path_record::attribute ? paths_for(request) : nodes_for(request),
                       [](error_code, const message&) {});
    }
  }

private:
  void sweep_soon() {
    changed_ = true;
    pause_.cancel();
  }

  asio::awaitable<void> sweep() {
    const inspect::walk_options options{.depth = inspect::depth::links};
    snapshot fabric = co_await inspect::async_walk(ports_, options);
    for (const inspect::gap& missing : fabric.gaps) std::cerr << explain(fabric, missing) << '\n';
    if (fabric.nodes.size() == 1) throw failure{{errc::port_down, "the local port has no link"}};

    const lid top = choose_lids(fabric);
    for (snapshot::node& node : fabric.nodes) node.routes.assign(node.is_switch() ? raw(top) + 1U : 0, smp::no_route);
    for (const port_ref end : ports_of(fabric, true)) {
      route_to(fabric, end);
      co_await set_addresses(fabric, end);
    }
    for (const snapshot::node& node : fabric.nodes) {
      if (node.is_switch()) co_await program_switch(node);
    }
    // The SA starts to get queries as soon as a port is active.
    publish(fabric);
    co_await advance_links(fabric, port_state::init, port_state::armed);
    co_await advance_links(fabric, port_state::armed, port_state::active);
  }

  /// A port keeps the LID that it had from us, or else the one that it came with if that is free.
  lid choose_lids(snapshot& fabric) {
    const std::vector<port_ref> ends = ports_of(fabric, true);
    for (const port_ref end : ends) {
      const snapshot::port& port = fabric.at(end);
      if (!lids_.contains(port.guid) && is_unicast(port.lid) && taken_.insert(port.lid).second)
        lids_[port.guid] = port.lid;
    }
    lid next{1};
    for (const port_ref end : ends) {
      snapshot::port& port = fabric.nodes[end.node].ports[end.number];
      while (!lids_.contains(port.guid)) {
        if (!is_unicast(next)) throw failure{{errc::unsupported, "there are more ports than LIDs"}};
        if (taken_.insert(next).second) lids_[port.guid] = next;
        next = static_cast<lid>(raw(next) + 1);
      }
      port.lid = lids_[port.guid];
      port.lmc = 0;
    }
    return *taken_.rbegin();
  }

  asio::awaitable<void> set_addresses(const snapshot& fabric, port_ref end) {
    const smp::target there{fabric.at(end).route};
    smp::port_info info = co_await smp::async_get(smi_, there, smp::port_info{.port = end.number});
    info.lid = fabric.at(end).lid;
    info.lmc = 0;
    info.sm_lid = fabric.at(fabric.vantage).lid;
    info.subnet_prefix = default_subnet_prefix;
    co_await smp::async_set(smi_, there, info);
  }

  asio::awaitable<void> program_switch(const snapshot::node& node) {
    const smp::target there{node.ports[0].route};
    smp::switch_info info = co_await smp::async_get(smi_, there, smp::switch_info{});
    info.linear_top = static_cast<lid>(node.routes.size() - 1);
    info.port_state_change = false;
    co_await smp::async_set(smi_, there, info);
    smp::linear_block block;
    for (std::span<const std::uint8_t> rest = node.routes; !rest.empty(); ++block.block) {
      const std::size_t count = std::min(rest.size(), block.ports.size());
      block.ports.fill(smp::no_route);
      std::ranges::copy(rest.first(count), block.ports.begin());
      co_await smp::async_set(smi_, there, block);
      rest = rest.subspan(count);
    }
  }

  asio::awaitable<void> advance_links(const snapshot& fabric, port_state from, port_state to) {
    for (const port_ref port : ports_of(fabric, false)) {
      if (fabric.at(port).state == port_state::active) continue;
      if (port.number == 0 && !fabric.nodes[port.node].enhanced_port0) continue;  // It has no state to set.
      const smp::target there{fabric.end_port(port).route};
      smp::port_info info = co_await smp::async_get(smi_, there, smp::port_info{.port = port.number});
      if (info.state != from) continue;
      if (to == port_state::armed && port.number != 0) {
        // The link has gone down since its far end was read, so the next sweep must see to both ends.
        if (fabric.at(fabric.at(port).peer).state == port_state::active) continue;
        agree_with_neighbor(fabric, port, info);
      }
      info.state = to;
      co_await smp::async_set(smi_, there, info);
    }
  }

  void publish(const snapshot& fabric) {
    nodes_.clear();
    for (const port_ref end : ports_of(fabric, true)) {
      const snapshot::node& node = fabric.nodes[end.node];
      nodes_.push_back({.lid = fabric.at(end).lid,
                        .base_version = 1,
                        .class_version = 1,
                        .type = node.type,
                        .ports = static_cast<std::uint8_t>(node.port_count()),
                        .system_image_guid = node.system_guid,
                        .node_guid = node.guid,
                        .port_guid = fabric.at(end).guid,
                        .device_id = node.device_id,
                        .port = end.number,
                        .vendor_id = node.vendor_id,
                        .description = node.description});
    }
    // What any path can carry. A better manager would work that out for each path.
    double slowest = 1200;
    unsigned smallest = 4096;
    for (const inspect::cable& link : cables_of(fabric)) {
      slowest = std::min(slowest, gigabits(link.rate.value_or(link_rate{})));
      smallest = std::min<unsigned>(smallest, fabric.at(link.one).mtu);
    }
    any_path_ = {.reversible = true,
                 .pkey = default_pkey,
                 .mtu_selector = sa::selector::exactly,
                 .mtu = sa::mtu_of(smallest).value_or(sa::mtu::bytes_256),
                 .rate_selector = sa::selector::exactly,
                 .rate = sa::rate_of(slowest).value_or(sa::rate{2}),
                 .packet_life_selector = sa::selector::exactly,
                 .packet_life = 18};
  }

  /// A selection refuses a query for any other attribute.
  [[nodiscard]] message nodes_for(const message& request) const {
    sa::selection<sa::node_record> answer{request};
    for (const sa::node_record& node : nodes_) answer.offer(node);
    return std::move(answer).reply();
  }

  [[nodiscard]] message paths_for(const message& request) const {
    sa::selection<sa::path_record> answer{request};
    const sa::path_query& wanted = answer.query();
    sa::path_record path = any_path_;
    path.service_id = wanted.service_id.value_or(0);
    for (const sa::node_record& from : nodes_) {
      path.slid = from.lid;
      path.sgid = {default_subnet_prefix, from.port_guid};
      if (wanted.slid.value_or(path.slid) != path.slid || wanted.sgid.value_or(path.sgid) != path.sgid) continue;
      for (const sa::node_record& to : nodes_) {
        path.dlid = to.lid;
        path.dgid = {default_subnet_prefix, to.port_guid};
        if (!answer.offer(path)) return std::move(answer).reply();
      }
    }
    return std::move(answer).reply();
  }

  vendor ports_;
  bind_handle smi_ = ports_.bind({.mgmt_class = mgmt_class::subnet_directed}).value();
  asio::steady_timer pause_;
  bool changed_ = false;
  std::uint32_t activity_ = 0;
  std::map<guid, lid> lids_;
  std::set<lid> taken_;
  std::vector<sa::node_record> nodes_;
  sa::path_record any_path_;
};

int main(int argc, char** argv) try {
  const bool once = argc == 2 && std::string_view{argv[1]} == "--once";
  asio::io_context io;
  manager sm{io.get_executor()};
  const auto end_all = [&io](const std::exception_ptr& thrown) {
    if (thrown) std::rethrow_exception(thrown);
    io.stop();
  };
  asio::co_spawn(io, sm.serve_smps(mgmt_class::subnet), end_all);
  asio::co_spawn(io, sm.serve_smps(mgmt_class::subnet_directed), end_all);
  asio::co_spawn(io, sm.serve_sa(), end_all);
  asio::co_spawn(io, sm.watch_own_port(), end_all);
  asio::co_spawn(io, sm.keep_sweeping(once), end_all);
  io.run();
} catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
