// A subnet manager's kind of work, on devices that take time: a walk, then floods of SMPs by every way that it found.
#include <algorithm>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>
#include <boost/asio/io_context.hpp>
#include <deque>
#include <optional>
#include <set>

#include "common.hpp"
#include "wiretap.hpp"
#include "world.hpp"

namespace madbind::simulation {
namespace {

using namespace std::chrono_literals;
using route = std::vector<std::uint8_t>;
using cable_end = std::pair<guid, std::uint8_t>;

constexpr duration smp_timeout = 200ms;
constexpr duration longest_patience = 5300ms;

struct found_device {
  std::vector<route> routes{};
  madbind::lid lid{};
  std::uint64_t last_sent = 0;  ///< The number of an errand.
  std::size_t answered = 0;
};

/// Its number is its TID.
struct errand {
  found_device* device = nullptr;  ///< Null for a step of the walk, for SMInfo, and with a window of its own.
  bool is_urgent = false;
  std::optional<cable_end> explores{};  ///< Until it is sent through a cable that has been crossed the other way.
  time_point submitted{};
  unsigned sends = 0;
  unsigned completions = 0;
  boost::asio::cancellation_signal stop{};
};

class sweeper {
public:
  sweeper(std::uint64_t seed, tally& seen) : random_{seed}, seen_{seen}, fabric_{open_fabric(seed)} {
    fabric_.bring_up().value();
    limits_.smp_window = 2 + random_.below(15);
    limits_.port_smp_window = random_.chance(20) ? 128 : 1 + random_.below(24);
    const test::wiretap::listeners checks{[this](const outgoing_packet& next) { check_sent(next); },
                                          [this](const wire::mad& reply) { note_reply(reply); }};
    vendor_options options{.custom_transport = std::make_shared<test::wiretap>(fabric_.attach("host1").value(), checks),
                           .limits = limits_};
    smi_ = vendor::open(context_.get_executor(), std::move(options))
               .value()
               .bind({.mgmt_class = mgmt_class::subnet_directed,
                      .requests = {.timeout = smp_timeout, .backoff = 1, .keep_tid = true}})
               .value();
    by_lid_ = smi_->sibling({.mgmt_class = mgmt_class::subnet,
                             .requests = {.timeout = smp_timeout, .backoff = 1, .keep_tid = true}})
                  .value();
  }

  sweeper(const sweeper&) = delete;
  sweeper& operator=(const sweeper&) = delete;
  // After a broken promise, unbinding sends what is left, and the tap must not throw again.
  ~sweeper() { stormy_ = true; }

  void run() {
    const duration service = 25us * (1 + random_.below(80));
    fabric_.set_service_time(service).value();
    fabric_.set_smp_queue(2 + static_cast<std::uint32_t>(random_.below(3))).value();
    explore({});
    finish();
    check_fair_flood();
    require(fabric_.statistics().value().dropped(sim::drop_cause::smp_overrun) == 0, "a device was overrun");
    require(smi_->counters().requests_failed == 0, "an SMP failed on a sound fabric");
    check_dead_device(service);
    weather_a_storm();
    const std::uint64_t failed_before = smi_->counters().requests_failed;
    flood(3);
    finish();
    require(smi_->counters().requests_failed == failed_before, "an SMP failed after the faults had stopped");
    fill_the_port();
    seen_.abandoned += smi_->counters().smps_abandoned;
    by_lid_.reset();
    smi_.reset();
    fabric_.run(context_);
  }

private:
  // The second has parallel cables between its switches.
  sim::fabric open_fabric(std::uint64_t seed) {
    constexpr std::array shapes{"fat-tree:8,radix=4", "fat-tree:8,radix=8", "torus:2x3"};
    return sim::fabric::open(shapes.at(random_.below(shapes.size())), {.simulated_time = true, .seed = seed}).value();
  }

  void check_sent(const outgoing_packet& packet) {
    if (stormy_) return;
    const std::uint64_t number = wire::view<wire::mad_header>(packet.bytes).tid & 0xffffffffU;
    errand& sent = errands_.at(number - 1);
    const time_point now = fabric_.now();
    std::erase_if(flying_, [now](const auto& entry) { return entry.second <= now; });
    flying_[number] = now + packet.reply_timeout;
    if (sent.is_urgent) return require(now == sent.submitted, "SMInfo waited behind a sweep");
    require(flying_.size() <= limits_.port_smp_window, "more SMPs are in flight than the port's window allows");
    if (sent.explores && crossed_.contains(*sent.explores)) sent.explores.reset();
    const auto is_probe = [&](const auto& entry) { return errands_.at(entry.first - 1).explores.has_value(); };
    require(std::ranges::count_if(flying_, is_probe) <= 2, "more than two probes are in flight");
    if (sent.device == nullptr) return;
    const auto shares_device = [&](const auto& entry) { return errands_.at(entry.first - 1).device == sent.device; };
    require(std::ranges::count_if(flying_, shares_device) <= 2, "a device with no delay got a wider window than 2");
    if (sent.sends++ == 0) {
      require(std::exchange(sent.device->last_sent, number) < number, "an SMP overtook another to the same device");
    }
  }

  void note_reply(const wire::mad& reply) {
    flying_.erase(reply.header.tid & 0xffffffffU);
    const auto& smp = wire::view<wire::smp>(std::as_bytes(std::span{&reply, 1}));
    if (smp.header.attribute != raw(smp_attribute::node_info)) return;
    const auto& info = wire::view<wire::node_info>(std::as_bytes(std::span{smp.data}));
    crossed_.emplace(guid{info.node_guid.value()}, info.local_port);
  }

  template <class Then>
  errand& ask(message smp, const address& to, found_device* device, const Then& then,
              const request_options& options = {}) {
    errand& asked = errands_.emplace_back();
    asked.device = device;
    asked.submitted = fabric_.now();
    smp.header().tid = errands_.size();
    ++open_;
    bind_handle& through = smp.mgmt_class() == mgmt_class::subnet ? *by_lid_ : *smi_;
    through.async_request(
        to, std::move(smp), options,
        bind_cancellation_slot(asked.stop.slot(), [this, &asked, then](error_code code, const message& reply) {
          require(++asked.completions == 1, "an SMP completed twice");
          --open_;
          if (!code) then(reply);
        }));
    return asked;
  }

  static message by_route(const route& way, attribute about, std::uint32_t modifier = 0) {
    message smp{mgmt_class::subnet_directed, method::get, about, modifier};
    smp.set_route(way);
    return smp;
  }

  void explore(const route& way, std::optional<cable_end> through = {}) {
    ask(by_route(way, smp_attribute::node_info), directed, nullptr, [this, way](const message& reply) {
      meet(way, reply.data_as<wire::node_info>());
    }).explores = through;
  }

  void meet(const route& way, const wire::node_info& info) {
    found_device& met = devices_[guid{info.node_guid.value()}];
    met.routes.push_back(way);
    if (met.routes.size() > 1) return;
    ask(by_route(way, smp_attribute::port_info), directed, &met,
        [&met](const message& reply) { met.lid = lid{reply.data_as<wire::port_info>().lid.value()}; });
    if (info.type != node_type::switch_node && !way.empty()) return;
    for (std::uint8_t port = 1; port <= info.port_count; ++port) {
      route onwards = way;
      onwards.push_back(port);
      const cable_end exit{guid{info.node_guid.value()}, port};
      ask(by_route(way, smp_attribute::port_info, port), directed, &met, [this, onwards, exit](const message& reply) {
        if (wire::port_bits::state.in(reply.data_as<wire::port_info>()) != port_state::down) explore(onwards, exit);
      });
    }
  }

  template <class Then>
  void ask_any_way(found_device& device, const Then& then) {
    const attribute about = random_.chance(50) ? smp_attribute::node_info : smp_attribute::port_info;
    if (random_.chance(30)) {
      ask({mgmt_class::subnet, method::get, about}, {.lid = device.lid}, &device, then);
    } else {
      ask(by_route(device.routes.at(random_.below(device.routes.size())), about), directed, &device, then);
    }
  }

  void flood(std::size_t each) {
    for (auto& [node, device] : devices_) {
      for (std::size_t count = 0; count < each; ++count) ask_any_way(device, [](const message&) {});
    }
  }

  void finish() {
    fabric_.run(context_);
    require(open_ == 0, "an SMP never completed");
  }

  // They are submitted a device at a time, and must be served side by side.
  void check_fair_flood() {
    constexpr std::size_t each = 10;
    for (auto& [node, device] : devices_) {
      for (std::size_t count = 0; count < each; ++count) {
        ask_any_way(device, [this, &own = device](const message&) {
          ++own.answered;
          const auto is_left_behind = [&own](const auto& other) { return other.second.answered + 3 < own.answered; };
          require(std::ranges::none_of(devices_, is_left_behind), "a device got less than its share of the port");
        });
      }
    }
    fabric_.run_for(context_, 100us);
    ask(by_route({1}, smp_attribute::sm_info), directed, nullptr, [](const message&) {}).is_urgent = true;
    finish();
    seen_.paced += each * devices_.size();
  }

  // A program that chooses its own window is held back by the port's limit alone.
  void fill_the_port() {
    constexpr std::uint32_t many = 30;
    stormy_ = false;
    flying_.clear();
    for (std::uint32_t count = 0; count < many; ++count) {
      ask(by_route({1}, smp_attribute::node_description), directed, nullptr, [](const message&) {}, {.window = many});
    }
    finish();
  }

  void check_dead_device(duration service) {
    // One that no route passes.
    const auto by_distance = [](const auto& entry) { return entry.second.routes.front().size(); };
    auto& [node, dead] = *std::ranges::max_element(devices_, {}, by_distance);
    found_device& local = std::ranges::min_element(devices_, {}, by_distance)->second;
    fabric_.silence(to_string(node)).value();
    stormy_ = true;  // Copies have TIDs of their own, and an overdue SMP has left its device's window.
    for (std::size_t count = 0; count < 30; ++count) {
      ask(by_route(dead.routes.front(), smp_attribute::node_description), directed, &dead, [](const message&) {});
    }
    for (std::size_t count = 0; count < 10; ++count) ask_any_way(local, [](const message&) {});
    if (limits_.port_smp_window > 2) {
      fabric_.run_for(context_, 11 * service);
      require(open_ == 30, "a dead device held up a live one");
    }
    fabric_.run_for(context_, limits_.port_smp_window > 4 ? longest_patience : 2 * longest_patience);
    require(open_ == 0, "a dead device cost more than the patience");
    fabric_.resume(to_string(node)).value();
  }

  found_device& any_device() {
    return std::next(devices_.begin(), static_cast<std::ptrdiff_t>(random_.below(devices_.size())))->second;
  }

  void strike() {
    const std::string node =
        to_string(std::next(devices_.begin(), static_cast<std::ptrdiff_t>(random_.below(devices_.size())))->first);
    const double likelihood = static_cast<double>(random_.below(31)) / 100;
    switch (random_.below(11)) {
      case 0: return fabric_.set_loss(likelihood).value();
      case 1: return fabric_.set_duplication(likelihood).value();
      case 2: return fabric_.set_reordering(likelihood).value();
      case 3: return fabric_.set_delay(random_.any_pause() / 16).value();
      case 4: return fabric_.set_service_time(random_.any_pause() / 8, node).value();
      case 5: return fabric_.set_smp_queue(static_cast<std::uint32_t>(random_.below(2))).value();
      case 6: return fabric_.set_relay_time(10us).value();
      case 7: return fabric_.silence(node).value();
      case 8: return fabric_.unlink(node, 1).value();
      case 9: return fabric_.set_reply_buffer(random_.any_pause() / 256, 2).value();
      default: return fabric_.reset(node).value();
    }
  }

  void weather_a_storm() {
    for (std::size_t steps = 30; steps > 0; --steps) {
      if (random_.chance(25)) strike();
      found_device& device = any_device();
      for (std::size_t count = random_.below(8); count > 0; --count) ask_any_way(device, [](const message&) {});
      if (random_.chance(30)) {
        errands_.at(errands_.size() - 1 - random_.below(10)).stop.emit(boost::asio::cancellation_type::terminal);
      }
      if (random_.chance(50)) fabric_.run_for(context_, random_.any_pause() / 4);
    }
    fabric_.heal().value();
    fabric_.bring_up().value();
    finish();
    fabric_.run_for(context_, 1min);
    // A node that was reset has a new LID.
    for (auto& [node, device] : devices_) {
      ask(by_route(device.routes.front(), smp_attribute::port_info), directed, &device,
          [&own = device](const message& reply) { own.lid = lid{reply.data_as<wire::port_info>().lid.value()}; });
    }
    finish();
  }

  dice random_;
  tally& seen_;
  sim::fabric fabric_;
  madbind::limits limits_;
  std::map<guid, found_device> devices_;
  std::deque<errand> errands_;
  std::map<std::uint64_t, time_point> flying_;  ///< By number, with its timeout.
  std::set<cable_end> crossed_;
  std::size_t open_ = 0;
  bool stormy_ = false;
  boost::asio::io_context context_{1};
  std::optional<bind_handle> smi_;
  std::optional<bind_handle> by_lid_;
};

}  // namespace

void run_sweeps(std::uint64_t seed, tally& seen) { sweeper{seed, seen}.run(); }

}  // namespace madbind::simulation
