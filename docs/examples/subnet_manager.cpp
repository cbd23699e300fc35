// One sweep of a small subnet manager: find the ports, give them LIDs, program shortest paths, activate the links.
//     madbind run -- sh -c './subnet_manager && madbind counters'
#include <deque>
#include <iostream>
#include <map>
#include <stdexcept>
#include <vector>

#include <madbind/vendor.hpp>

using namespace madbind;
using route = std::vector<std::uint8_t>;

/// A switch, or one port of a host. Its LID is its index plus one.
struct station {
  route way;
  bool is_switch = false;
  std::uint8_t ports = 0;
  std::uint8_t own_port = 0;
  std::map<std::uint8_t, std::size_t> neighbours{};
};

class manager {
public:
  std::size_t sweep() {
    visit({});
    for (std::size_t index = 0; index < stations_.size(); ++index) explore(index);
    for (std::size_t index = 0; index < stations_.size(); ++index) {
      change_port(index, stations_[index].own_port, [index](wire::port_info& info) {
        info.lid = static_cast<std::uint16_t>(index + 1);
        info.sm_lid = 1;
      });
      if (stations_[index].is_switch) program_routes(index);
    }
    for (const port_state next : {port_state::armed, port_state::active}) advance_links(next);
    return stations_.size();
  }

private:
  template <class Attribute>
  Attribute call(method how, const route& way, attribute about, std::uint32_t modifier = 0,
                 const Attribute& value = {}) {
    message smp{mgmt_class::subnet_directed, how, about, modifier};
    smp.set_route(way);
    smp.data_as<Attribute>() = value;
    const message reply = smi_.request(directed, smp).value();
    if (reply.status() != mad_status::ok)
      throw std::runtime_error{"a node refused attribute " + std::to_string(raw(about))};
    return reply.data_as<Attribute>();
  }

  wire::port_info port_of(std::size_t index, std::uint8_t port) {
    return call<wire::port_info>(method::get, stations_[index].way, smp_attribute::port_info, port);
  }

  std::size_t visit(const route& way) {
    const auto info = call<wire::node_info>(method::get, way, smp_attribute::node_info);
    const auto [known, is_new] = by_guid_.try_emplace(info.port_guid, stations_.size());
    const bool is_switch = info.type == node_type::switch_node;
    if (is_new) stations_.push_back({way, is_switch, info.port_count, is_switch ? std::uint8_t{0} : info.local_port});
    return known->second;
  }

  void explore(std::size_t index) {
    const station here = stations_[index];
    for (unsigned number = 1; number <= here.ports; ++number) {
      const auto port = static_cast<std::uint8_t>(number);
      if (!here.is_switch && (index != 0 || port != here.own_port)) continue;  // A host does not forward.
      if (wire::port_bits::state.in(port_of(index, port)) == port_state::down) continue;
      route further = here.way;
      further.push_back(port);
      const std::size_t neighbour = visit(further);
      stations_[index].neighbours[port] = neighbour;
    }
  }

  void change_port(std::size_t index, std::uint8_t port, auto change) {
    wire::port_info info = port_of(index, port);
    wire::port_bits::state.set(info, {});  // In a Set, zero leaves a state as it is.
    wire::port_bits::physical_state.set(info, {});
    change(info);
    call(method::set, stations_[index].way, smp_attribute::port_info, port, info);
  }

  void program_routes(std::size_t from) {
    using block = std::array<std::uint8_t, 64>;
    constexpr std::uint8_t no_route = 255;
    std::vector<std::uint8_t> exits(stations_.size(), no_route);
    exits[from] = 0;
    for (std::deque<std::size_t> next{from}; !next.empty(); next.pop_front()) {
      for (const auto& [port, neighbour] : stations_[next.front()].neighbours) {
        if (exits[neighbour] != no_route) continue;
        exits[neighbour] = next.front() == from ? port : exits[next.front()];
        next.push_back(neighbour);
      }
    }
    const route& way = stations_[from].way;
    auto info = call<wire::switch_info>(method::get, way, smp_attribute::switch_info);
    info.linear_top = static_cast<std::uint16_t>(stations_.size());
    call(method::set, way, smp_attribute::switch_info, 0, info);
    exits.insert(exits.begin(), no_route);  // There is no LID 0.
    exits.resize((exits.size() + 63) / 64 * 64, no_route);
    for (std::uint32_t number = 0; number < exits.size() / 64; ++number) {
      block entries{};
      std::copy_n(&exits[number * entries.size()], entries.size(), entries.begin());
      call(method::set, way, smp_attribute::linear_forwarding_table, number, entries);
    }
  }

  void advance_links(port_state next) {
    for (std::size_t index = 0; index < stations_.size(); ++index) {
      const station& here = stations_[index];
      for (unsigned number = here.own_port; number <= (here.is_switch ? here.ports : here.own_port); ++number) {
        const auto port = static_cast<std::uint8_t>(number);
        if (raw(wire::port_bits::state.in(port_of(index, port))) != raw(next) - 1) continue;
        change_port(index, port, [next](wire::port_info& info) { wire::port_bits::state.set(info, next); });
      }
    }
  }

  bind_handle smi_ = vendor::open().value().bind({.mgmt_class = mgmt_class::subnet_directed}).value();
  std::vector<station> stations_;
  std::map<std::uint64_t, std::size_t> by_guid_;
};

int main() try { std::cout << manager{}.sweep() << " LIDs are up\n"; } catch (const std::exception& problem) {
  std::cerr << problem.what() << '\n';
  return 1;
}
