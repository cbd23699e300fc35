#include "recabler.hpp"

#include <utility>

namespace madbind::simulation {
namespace {

std::string host_name(std::size_t host) { return "host" + std::to_string(host + 1); }

}  // namespace

void recabler::strike(std::size_t host) {
  is_striking_ = true;
  choose_fault(host);
  is_striking_ = false;
}

void recabler::choose_fault(std::size_t host) {
  const std::string name = host_name(host);
  const std::string a_switch = (random_.chance(50) ? "leaf" : "spine") + std::to_string(1 + random_.below(2));
  switch (random_.below(8)) {
    case 0: return pick_packets(name);
    case 1: return hook(random_.chance(50) ? name : "");
    case 2: return move_cable(host);
    case 3: return swap_card(random_.chance(50) ? name : a_switch);
    case 4: return fabric_.unlink(a_switch).value();
    case 5: return fabric_.relink(a_switch).value();
    case 6: return fabric_.raise_trap(a_switch, static_cast<std::uint16_t>(128 + random_.below(4))).value();
    default:
      return fabric_
          .set_route(a_switch, static_cast<lid>(1 + random_.below(4)), static_cast<std::uint8_t>(random_.below(5)))
          .value();
  }
}

void recabler::pick_packets(const std::string& name) {
  sim::scope which{.skip = static_cast<std::uint32_t>(random_.below(20)),
                   .count = static_cast<std::uint32_t>(random_.below(6))};
  if (random_.chance(50)) which.node = name;
  if (random_.chance(50)) which.attribute = work_attribute;
  if (random_.chance(50)) which.method = random_.chance(50) ? method::set : method::get_response;
  switch (random_.below(3)) {
    case 0: return fabric_.set_loss(1, which).value();
    case 1: return fabric_.set_duplication(1, which).value();
    default: return fabric_.set_delay(random_.any_pause() / 16, which).value();
  }
}

void recabler::hook(const std::string& name) {
  const auto meddle = [this](sim::sighting& seen) {
    seen.drop = random_.chance(5);
    if (random_.chance(10)) seen.delay = random_.any_pause() / 16;
    const bool is_plain_request = seen.mad.method() == method::set && !seen.mad.is_rmpp();
    if (!seen.is_leaving && is_plain_request && random_.chance(10))
      seen.answer = make_reply(seen.mad, mad_status::busy);
    if (!is_striking_ && random_.below(200) == 0) move_cable(random_.below(sockets_.size()));
  };
  fabric_.set_hook(meddle, name).value();
}

void recabler::move_cable(std::size_t host) {
  const auto plug = [this](std::size_t which) {
    fabric_.link(host_name(which), 1, sockets_.at(which).node, sockets_.at(which).port).value();
  };
  fabric_.unlink(host_name(host)).value();
  if (!std::exchange(has_third_leaf_, true)) {
    fabric_.add("Switch 4 \"leaf3\"\n[3] \"spine1\"[3]\n[4] \"spine2\"[3]\n").value();
    sockets_.at(host) = {"leaf3", 1};
  } else {
    const std::size_t other = (host + 1) % sockets_.size();
    fabric_.unlink(host_name(other)).value();
    std::swap(sockets_.at(host), sockets_.at(other));
    plug(other);
  }
  plug(host);
  // A switch that is added must have its LID before a card loses one, or it would take that.
  fabric_.bring_up().value();
}

// It comes up again at once, while its LID is the only one that is free.
void recabler::swap_card(const std::string& name) {
  fabric_.relink(name).value();
  if (random_.chance(50)) {
    fabric_.set_guid(name, guid{next_guid_ += 0x10}).value();
  } else {
    fabric_.set_capacities(name, {.data_lanes = 2, .mtu = 1024, .pkeys = 8}).value();
  }
  fabric_.bring_up().value();
}

void recabler::calm_down() {
  fabric_.set_hook({}).value();
  for (std::size_t host = 0; host < sockets_.size(); ++host) fabric_.set_hook({}, host_name(host)).value();
}

}  // namespace madbind::simulation
