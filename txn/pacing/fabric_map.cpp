#include "txn/pacing/fabric_map.hpp"

#include <boost/container_hash/hash.hpp>

namespace madbind::txn {
namespace {

std::uint64_t step_by_port(device_key from, unsigned port) noexcept {
  std::size_t seed = raw(from) * 0x9e37'79b9'7f4a'7c15U;  // Neighbours' GUIDs often differ by less than a port number.
  boost::hash_combine(seed, port);
  return seed;
}

// Neither is a port's number.
std::uint64_t step_by_lid(unsigned address) noexcept { return step_by_port({}, 0x1'0000 + address); }
std::uint64_t step_to_self() noexcept { return step_by_port({}, 0x100); }

bool has_no_cable(std::uint8_t port, const wire::port_info& info) noexcept {
  return port != 0 && wire::port_bits::state.in(info) == port_state::down;
}

// Only port 0 of a switch has its LID.
bool has_lid(std::uint8_t port, const wire::port_info& info) noexcept {
  return (port == 0 || port == info.local_port) && is_unicast(lid{info.lid.value()});
}

}  // namespace

bool fabric_map::tells_anything(std::uint8_t port, const wire::port_info& answer) noexcept {
  return has_no_cable(port, answer) || has_lid(port, answer);
}

void fabric_map::take(place& from, std::uint64_t step) const noexcept {
  const auto found = ends_.find(step);
  from.step = step;
  from.known = found != ends_.end();
  from.device = from.known ? found->second.device : device_key{step};
}

fabric_map::place fabric_map::locate(const message& smp) const noexcept {
  const auto& header = smp.headers<wire::smp>();
  const bool is_directed = smp.mgmt_class() == mgmt_class::subnet_directed;
  place at;
  if (is_directed && header.dr_dlid != raw(permissive_lid)) {
    take(at, step_by_lid(header.dr_dlid));
    return at;
  }
  take(at, is_directed && header.dr_slid == raw(permissive_lid) ? step_to_self() : step_by_lid(raw(smp.peer().lid)));
  for (const std::uint8_t exit : smp.route()) {
    at.by_cable = true;
    at.before = at.device;
    at.before_known = at.known;
    take(at, step_by_port(at.device, exit));
  }
  return at;
}

void fabric_map::record(std::uint64_t step, far_end end) {
  if (const auto found = ends_.find(step); found != ends_.end() && found->second == end) return;
  forget(step);
  if (ends_.size() == most_entries) ends_.clear();
  ++version_;
  ends_.emplace(step, end);
}

void fabric_map::clear() noexcept {
  ++version_;
  ends_.clear();
}

void fabric_map::forget(std::uint64_t step) noexcept {
  const auto found = ends_.find(step);
  if (found == ends_.end()) return;
  const std::uint64_t way_back = found->second.way_back;
  ++version_;
  ends_.erase(found);
  if (const auto back = ends_.find(way_back); back != ends_.end() && back->second.way_back == step) ends_.erase(back);
}

void fabric_map::learn(const place& asked, const wire::node_info& answer) {
  const device_key found{answer.node_guid.value()};
  if (found == device_key{}) return;
  if (!asked.by_cable || !asked.before_known) return record(asked.step, {found});
  const std::uint64_t way_back = step_by_port(found, answer.local_port);
  record(asked.step, {found, way_back});
  record(way_back, {asked.before, asked.step});
}

void fabric_map::learn(const place& asked, std::uint8_t port, const wire::port_info& answer) {
  if (has_no_cable(port, answer)) return forget(step_by_port(asked.device, port));
  if (!has_lid(port, answer)) return;
  const unsigned count = 1U << wire::port_bits::lmc.in(answer);
  const unsigned first = answer.lid & ~(count - 1);
  place owner = asked;
  if (!asked.known) {
    take(owner, step_by_lid(first));
    record(asked.step, {owner.device});
  }
  for (unsigned address = first; address < first + count; ++address) record(step_by_lid(address), {owner.device});
}

}  // namespace madbind::txn
