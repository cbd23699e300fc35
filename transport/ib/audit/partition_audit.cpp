// Finds P_Key tables that stop the traffic of a partition: at an end port, at its switch, or between switches.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include <madbind/detail/pkeys.hpp>

#include "transport/ib/audit/audit.hpp"

namespace madbind::inspect {
namespace {

using pkey_table = std::vector<pkey>;

constexpr unsigned partition_of(pkey key) noexcept { return raw(base_of(key)); }

/// The entries in use, in order.
pkey_table keys_of(const snapshot::port& end) {
  std::set<pkey> keys;
  std::ranges::copy_if(end.pkeys, std::inserter(keys, keys.end()), [](pkey key) { return partition_of(key) != 0; });
  return {keys.begin(), keys.end()};
}

/// The entries with which a host sends, and those of them that its switch's port lets through.
struct host_keys {
  pkey_table own;
  pkey_table admitted;

  friend auto operator<=>(const host_keys&, const host_keys&) = default;
};

host_keys host_keys_of(const snapshot& fabric, port_ref host) {
  host_keys made{keys_of(fabric.at(host)), {}};
  std::ranges::copy_if(made.own, std::back_inserter(made.admitted),
                       [&](pkey key) { return passes_gate(fabric, host, key); });
  return made;
}

bool share_a_partition(const pkey_table& one, const pkey_table& other) {
  return !one.empty() && !other.empty() && may_talk(one, other);
}

void check_empty_tables(const forwarding& tables, complaints& into) {
  const snapshot& fabric = tables.fabric();
  std::uint64_t hosts = 0;
  for (const port_ref end : end_ports_of(fabric)) {
    if (!tables.is_active(end) || !has_no_partition(fabric.at(end))) continue;
    complaints::entry& empty = into["the P_Key table is empty, so nothing but SMPs can pass"];
    empty.ports.push_back(end);
    if (is_host(fabric.nodes[end.node])) empty.host_pairs = tables.pairs_with(++hosts);
  }
}

void check_gates(const forwarding& tables, complaints& into) {
  std::map<host_keys, std::vector<port_ref>> alike;
  for (const port_ref host : tables.sources()) alike[host_keys_of(tables.fabric(), host)].push_back(host);
  const auto is_kept_out = [](const host_keys& of, pkey key) {
    return std::ranges::binary_search(of.own, key) && !std::ranges::binary_search(of.admitted, key);
  };
  for (const auto& [one, hosts] : alike) {
    for (const pkey key : one.own) {
      if (!is_kept_out(one, key)) continue;
      complaints::entry& kept_out =
          into[fmt::format("the switch's port keeps out the host's partition {:#06x}", partition_of(key))];
      kept_out.ports.insert(kept_out.ports.end(), hosts.begin(), hosts.end());
      for (const auto& [other, peers] : alike) {
        if (!share_a_partition({key}, other.own) || share_a_partition(one.admitted, other.admitted)) continue;
        // A peer that is kept out too counts its own direction.
        const bool both =
            is_kept_out(other, key) || is_kept_out(other, pkey{static_cast<std::uint16_t>(raw(key) ^ 0x8000U)});
        kept_out.host_pairs += hosts.size() * (peers.size() - (&peers == &hosts ? 1 : 0)) * (both ? 1 : 2);
      }
    }
  }
}

/// Follows the hosts' routes through the ports between switches that enforce partitions.
class trunk_audit {
public:
  explicit trunk_audit(const forwarding& tables) : tables_{tables}, fabric_{tables.fabric()} {}

  void check(complaints& into) {
    if (!may_block_any()) return;
    for_each_host_route(tables_, [this](const host_route& way) { follow(way); });
    for (const auto& [place, pairs] : blocked_) {
      complaints::entry& gates =
          into[fmt::format("partition {:#06x} is kept from the other switch, though its routes go there", place.first)];
      gates.ports.push_back(place.second);
      gates.host_pairs += pairs;
    }
  }

private:
  [[nodiscard]] bool may_block_any() const {
    std::set<pkey> used;
    for (const port_ref host : tables_.hosts())
      used.insert(fabric_.at(host).pkeys.begin(), fabric_.at(host).pkeys.end());
    return any_port(fabric_, [&](const snapshot::port& gate) {
      const auto is_blocked = [&gate](pkey key) {
        return partition_of(key) != 0 && !(lets_in(gate, key) && lets_out(gate, key));
      };
      return (gate.enforces_inbound || gate.enforces_outbound) && gate.linked() &&
             fabric_.nodes[gate.peer.node].is_switch() && std::ranges::any_of(used, is_blocked);
    });
  }

  [[nodiscard]] port_ref first_to_block(const host_route& way, pkey key) const {
    for (const forwarding::step& link : way.steps.first(way.steps.size() - 1)) {
      if (!lets_out(fabric_.at(link.exit), key)) return link.exit;
      if (!lets_in(fabric_.at(link.entry), key)) return link.entry;
    }
    return {};
  }

  void follow(const host_route& way) {
    const auto [senders, is_new] = senders_.try_emplace(way.sources.front());
    for (const port_ref source : is_new ? way.sources : std::span<const port_ref>{})
      ++senders->second[keys_of(fabric_.at(source))];
    for (const auto& [keys, hosts] : senders->second) {
      std::uint64_t* pairs = nullptr;
      bool has_a_way = false;
      for (const pkey key : keys) {
        if (!accepts(fabric_.at(way.destination).pkeys, key)) continue;
        const port_ref gate = first_to_block(way, key);
        has_a_way = has_a_way || gate.node == no_node;
        if (gate.node != no_node) pairs = &blocked_[{partition_of(key), gate}];
      }
      if (pairs != nullptr && !has_a_way && way.is_first_lid) *pairs += hosts;
    }
  }

  const forwarding& tables_;
  const snapshot& fabric_;
  /// By a switch's first host, how many of its hosts have each table.
  std::map<port_ref, std::map<pkey_table, std::uint64_t>> senders_;
  std::map<std::pair<unsigned, port_ref>, std::uint64_t> blocked_;  ///< By partition and port, the pairs cut off.
};

}  // namespace

void audit_partitions(const forwarding& tables, std::vector<finding>& found) {
  complaints all;
  check_empty_tables(tables, all);
  check_gates(tables, all);
  trunk_audit{tables}.check(all);
  all.report(tables.fabric(), found);
}

}  // namespace madbind::inspect
