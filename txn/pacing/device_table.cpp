#include "txn/pacing/device_table.hpp"

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "txn/window_table.hpp"

namespace madbind::txn {
namespace {

bool is_for_manager(const message& smp) noexcept { return smp.attribute() == smp_attribute::sm_info; }

void describe_way(const message& smp, device_counters& into) {
  const bool is_directed = smp.mgmt_class() == mgmt_class::subnet_directed;
  if (is_directed) into.route.assign(smp.route().begin(), smp.route().end());
  if (is_unicast(smp.peer().lid) && !is_directed) into.lid = smp.peer().lid;
}

}  // namespace

// `quickest` starts afresh with each sweep. Within one it rises when a batch of replies were all slower than the SMPs
// ahead of them explain. So a device that turns slow shows, and a moment's load on our own host does not.
void device::note_round_trip(duration taken, time_point now) noexcept {
  constexpr std::uint8_t batch = 8;
  constexpr duration between_sweeps = std::chrono::milliseconds{500};
  round_trip = taken;
  if (counted.replies == 0 || now - taken - last_reply > between_sweeps) {
    counted.quickest = taken;
    timed = 0;
  }
  counted.quickest = std::min(counted.quickest, taken);
  const auto sharing = static_cast<duration::rep>(std::max<std::size_t>(in_window, 1));
  const duration own_share = taken > sharing * counted.quickest ? taken / sharing : duration{};
  quickest_of_late = timed == 0 ? own_share : std::min(quickest_of_late, own_share);
  timed = static_cast<std::uint8_t>((timed + 1) % batch);
  if (timed == 0) counted.quickest = std::max(counted.quickest, quickest_of_late);
}

device& device_table::at(const message& smp) {
  const fabric_map::place place = map_.locate(smp);
  // An SM answers SMInfo itself, so that need not queue for the agent of its port.
  const std::uint64_t key = is_for_manager(smp) ? ~raw(place.device) : raw(place.device);
  if (const auto found = devices_.find(key); found != devices_.end()) return *found->second;
  if (devices_.size() >= most_devices && !idle_.empty()) devices_.erase(raw(idle_.front().key));
  device& made = *devices_.emplace(key, std::make_unique<device>()).first->second;
  made.key = device_key{key};
  made.is_manager = is_for_manager(smp);
  made.is_unexplored = place.by_cable && !place.known;
  describe_way(smp, made.counted);
  return made;
}

device& device_table::end_of_route(const operation& smp) {
  if (known_ends_.empty()) {  // Most ports never send an SMP.
    known_ends_.resize(routes_cached);
    spare_routes_.reserve(routes_cached);
  }
  known_end& known = known_ends_[smp.state.destination % routes_cached];
  if (known.route == smp.state.destination && known.map_version == map_.version()) {
    if (const auto found = devices_.find(raw(known.device)); found != devices_.end()) return *found->second;
  }
  device& found = at(smp.message);
  known = {smp.state.destination, map_.version(), found.key};
  return found;
}

route& device_table::route_for(std::uint64_t key) {
  if (last_ != nullptr && key == last_key_) return *last_;
  std::unique_ptr<route>& known = routes_[key];
  if (!known && spare_routes_.empty()) known = std::make_unique<route>();
  if (!known) {
    known = std::move(spare_routes_.back());
    spare_routes_.pop_back();
  }
  last_key_ = key;
  return *(last_ = known.get());
}

void device_table::move(route& way, device& to) noexcept {
  if (to.routes++ == 0) to.turn_hook.unlink();
  if (device* from = std::exchange(way.end, &to)) --from->routes;
}

device& device_table::enrol(operation& smp) {
  smp.state.destination = is_for_manager(smp.message) ? ~window_key(smp.message) : window_key(smp.message);
  route& way = route_for(smp.state.destination);
  if (way.end == nullptr) move(way, end_of_route(smp));
  ++way.pending;
  smp.state.pacing.route = &way;
  return *way.end;
}

void device_table::dismiss(operation& smp) noexcept {
  route& way = *std::exchange(smp.state.pacing.route, nullptr);
  if (--way.pending != 0) return;
  device& left = *std::exchange(way.end, nullptr);
  way.last_reply = {};
  way.silent_since = never;
  const auto found = routes_.find(smp.state.destination);
  if (spare_routes_.size() < spare_routes_.capacity()) spare_routes_.push_back(std::move(found->second));
  routes_.erase(found);
  last_ = nullptr;
  --left.routes;
  rest(left);
}

void device_table::rest(device& left) noexcept {
  if (left.routes != 0) return;
  left.turn_hook.unlink();
  const bool has_history = left.counted.replies != 0 || left.counted.lost != 0;
  if (has_history) return idle_.push_back(left);
  devices_.erase(raw(left.key));
}

void device_table::leave(device& old, device& found) noexcept {
  if (old.counted.node == guid{}) {  // It was only another name for the one that was found.
    found.counted.lost += std::exchange(old.counted.lost, 0);
    old.counted.replies = 0;
  }
  rest(old);
}

device& device_table::learn(const operation& smp, const wire::smp& reply) {
  const attribute about = smp.message.attribute();
  device& asked = *smp.state.pacing.route->end;
  if (about == smp_attribute::node_description) {
    const auto& text = wire::view<wire::node_description>(std::span{reply.data}).text;
    asked.counted.description.assign(text.begin(), std::ranges::find(text, '\0'));
  } else if (about == smp_attribute::node_info) {
    const auto& info = wire::view<wire::node_info>(std::span{reply.data});
    if (asked.counted.node == guid{info.node_guid.value()}) return asked;
    map_.learn(map_.locate(smp.message), info);
    device& found = look_again(smp);
    found.counted.node = guid{info.node_guid.value()};
    found.is_switch = info.type == node_type::switch_node;
    return found;
  } else if (about == smp_attribute::port_info) {
    const auto& info = wire::view<wire::port_info>(std::span{reply.data});
    const auto port = static_cast<std::uint8_t>(smp.message.modifier());
    if (!fabric_map::tells_anything(port, info)) return asked;
    map_.learn(map_.locate(smp.message), port, info);
    device& found = asked.counted.node == guid{} ? look_again(smp) : asked;
    if (is_unicast(lid{info.lid.value()})) found.counted.lid = lid{info.lid.value()};
    return found;
  }
  return asked;
}

std::vector<device_counters> device_table::report() const {
  std::vector<device_counters> all;
  for (const auto& [key, known] : devices_) {
    if (!known->is_manager && (known->counted.replies != 0 || known->counted.lost != 0)) all.push_back(known->counted);
  }
  std::ranges::sort(all, [](const device_counters& one, const device_counters& other) {
    return std::tie(other.busy, one.node, one.lid, one.route) < std::tie(one.busy, other.node, other.lid, other.route);
  });
  return all;
}

}  // namespace madbind::txn
