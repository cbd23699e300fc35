// Never worse than stock: SMPs by every shortest route of a tree, under the faults of test/interop/differential.py.
//
// Stock OpenSM has four SMPs in flight and gives each four tries. It gets an answer on every route that works, and
// loses at most four SMPs in each series of timeouts.
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <functional>
#include <map>
#include <set>

#include "common.hpp"
#include "wiretap.hpp"
#include "world.hpp"

namespace madbind::simulation {
namespace {

using namespace std::chrono_literals;

class broken_tree {
public:
  broken_tree(std::uint64_t seed, tally& seen)
      : random_{seed}, seen_{seen}, fabric_{open_tree(seed)}, drops_late_replies_{seed % 2 == 1} {
    fabric_.bring_up().value();
    layout_ = fabric_.snapshot().value();
    find_ways();
  }

  void run() {
    begin();
    switch (random_.below(5)) {
      case 0: return check_deaf_cables();
      case 3: return check_lossy_cable();
      case 1: return check_pause();
      case 2: return check_burst();
      default: return check_bottleneck(3 + random_.below(6), [this] { return 10us * (1 << random_.below(12)); });
    }
  }

  /// Near the slowest that stock OpenSM bears, a deep queue can hold the work of several timeouts, and a shallow one
  /// can be full at each try of one SMP.
  void run_near_the_limit() {
    begin();
    check_bottleneck(random_.chance(20) ? 2 : 3 + random_.below(30),
                     [this] { return 100us * (100 + random_.below(130)); });
  }

  /// The worst of those is a deep queue in a first sweep, when the pacer does not know which routes lead through it.
  void run_at_the_limit() {
    fabric_.set_service_time(25us * (1 + random_.below(40))).value();
    check_bottleneck(20 + random_.below(13), [this] { return 100us * (200 + random_.below(30)); });
  }

private:
  static constexpr duration timeout = 200ms;
  static constexpr duration series = 4 * timeout;
  static constexpr duration patience = 4s;
  static constexpr std::size_t stock_window = 4;

  struct way {
    std::vector<std::uint8_t> exits{};
    std::vector<inspect::port_ref> cables{};  ///< Each by its end that is nearer to us.
    inspect::node_index end = 0;
    std::size_t failed = 0;
    duration last_answer{};
  };

  // The first has four cables between each leaf and its one spine, and the second two to each of two.
  sim::fabric open_tree(std::uint64_t seed) {
    constexpr std::array shapes{"fat-tree:8,radix=8", "fat-tree:12,radix=8", "fat-tree:8,radix=4"};
    return sim::fabric::open(shapes.at(random_.below(shapes.size())), {.simulated_time = true, .seed = seed}).value();
  }

  void begin() {
    fabric_.set_service_time(25us * (1 + random_.below(40))).value();
    fabric_.set_smp_queue(8).value();
    // As in a second sweep, when the pacer knows which routes end at one device.
    if (random_.chance(70)) sweep(1);
    require(failures_.empty(), "an SMP failed on a sound fabric");
  }

  // Linux drops a reply that comes after its request's timeout, and with it the sign that a device is only slow.
  std::shared_ptr<transport> attach() {
    std::shared_ptr<transport> host = fabric_.attach("host1").value();
    if (!drops_late_replies_) return host;
    const auto note = [this](const outgoing_packet& smp) {
      const auto number = static_cast<std::uint32_t>(wire::view<wire::mad_header>(smp.bytes).tid);
      awaited_until_[number] = fabric_.now() + smp.reply_timeout;
    };
    const auto spoil_if_late = [this](wire::mad& reply) {
      if (awaited_until_.at(static_cast<std::uint32_t>(reply.header.tid)) < fabric_.now())
        reply.header.tid = reply.header.tid | 0xffffffffU;
    };
    return std::make_shared<test::wiretap>(std::move(host), test::wiretap::listeners{note, spoil_if_late});
  }

  void find_ways() {
    const inspect::node_index home = layout_.find("host1").value().node;
    std::map<inspect::node_index, std::size_t> distances{{home, 0}};
    ways_.push_back({.end = home});
    for (std::size_t index = 0; index < ways_.size(); ++index) {
      const inspect::snapshot::node& at = layout_.nodes[ways_[index].end];
      for (std::uint8_t exit = 1; exit <= at.port_count() && (at.is_switch() || index == 0); ++exit) {
        if (!at.ports[exit].linked()) continue;
        way next = ways_[index];
        next.exits.push_back(exit);
        next.cables.push_back({next.end, exit});
        next.end = at.ports[exit].peer.node;
        const auto [known, is_new] = distances.emplace(next.end, next.exits.size());
        if (is_new || (known->second == next.exits.size() && layout_.nodes[next.end].is_switch()))
          ways_.push_back(std::move(next));
      }
    }
    ways_.erase(ways_.begin());
  }

  /// Sends `each` SMPs by each way, from a program that keeps four pending, or all.
  void sweep(std::size_t each) {
    start_ = fabric_.now();
    for (std::size_t round = 0; round < each; ++round) {
      for (way& next : ways_) to_ask_.push_back(&next);
    }
    std::ranges::reverse(to_ask_);
    is_first_round_ = each == 1;
    for (std::size_t count = is_wide_ ? to_ask_.size() : stock_window; count > 0; --count) ask_next();
    if (heal_after_) {
      fabric_.run_for(context_, *heal_after_);
      fabric_.heal().value();
    }
    fabric_.run(context_);
    require(to_ask_.empty() && smi_.counters().requests_pending == 0, "an SMP never completed");
    seen_.repeated_early += smi_.counters().smps_repeated_early;
  }

  void ask_next() {
    if (to_ask_.empty()) return;
    way& by = *to_ask_.back();
    to_ask_.pop_back();
    const bool is_probe = is_first_round_ || random_.chance(30);
    message smp{mgmt_class::subnet_directed, method::get,
                is_probe ? smp_attribute::node_info : smp_attribute::node_description};
    smp.set_route(by.exits);
    smi_.async_request(directed, std::move(smp), [this, &by](error_code code, const message& /*reply*/) {
      if (code) failures_.push_back(fabric_.now() - start_);
      if (code) ++by.failed;
      if (!code) by.last_answer = fabric_.now() - start_;
      ask_next();
    });
  }

  void check_failures_came_no_sooner_than_on_stock() const {
    for (std::size_t index = 0; index < failures_.size(); ++index) {
      const auto series_before = static_cast<duration::rep>((index / stock_window) + 1);
      require(failures_[index] >= std::min(series_before * series, patience),
              "an SMP failed sooner than it would on the stock library");
    }
  }

  const way& any_way_to_a_switch() {
    for (;;) {
      const way& next = ways_[random_.below(ways_.size())];
      if (layout_.nodes[next.end].is_switch()) return next;
    }
  }
  [[nodiscard]] const std::string& name_of(inspect::node_index node) const { return layout_.nodes[node].description; }
  sim::scope any_place() {
    const inspect::port_ref cable = any_way_to_a_switch().cables.back();
    if (random_.chance(50)) return {.node = name_of(layout_.at(cable).peer.node)};
    return {.node = name_of(cable.node), .port = cable.number};
  }

  void check_deaf_cables() {
    std::set<inspect::port_ref> deaf;
    for (std::size_t count = 1 + random_.below(3); count > 0; --count) deaf.insert(any_way_to_a_switch().cables.back());
    for (const inspect::port_ref cable : deaf)
      fabric_.set_loss(1, {.node = name_of(cable.node), .port = cable.number}).value();
    sweep(2 + random_.below(3));
    for (const way& next : ways_) {
      if (std::ranges::any_of(next.cables, [&deaf](inspect::port_ref cable) { return deaf.contains(cable); })) continue;
      require(next.failed == 0, "an SMP failed on a route that works");
      require(!is_wide_ || next.last_answer < series, "a route that works waited for dead ones to fail");
    }
    check_failures_came_no_sooner_than_on_stock();
  }

  // The stock library loses one SMP in 15 here, and any of the others may be the one that finds a port.
  void check_lossy_cable() {
    const inspect::port_ref cable = any_way_to_a_switch().cables.back();
    fabric_.set_loss(0.3, {.node = name_of(cable.node), .port = cable.number}).value();
    sweep(4);
    // Chance alone takes all 16 packets of some SMP in about one of 20,000 sweeps, so only a long run is allowed any.
    constexpr std::uint64_t sweeps_per_unlucky = 4000;
    if (!failures_.empty()) ++seen_.unlucky_sweeps;
    const std::uint64_t allowed = (++seen_.lossy_sweeps + (sweeps_per_unlucky / 2)) / sweeps_per_unlucky;
    require(seen_.unlucky_sweeps <= allowed && failures_.size() <= stock_window,
            "SMPs fail too often on a cable that passes most packets");
  }

  void check_pause() {
    sim::scope place = any_place();
    place.skip = static_cast<std::uint32_t>(random_.below(40));
    fabric_.set_loss(1, place).value();
    heal_after_ = 1ms * random_.below(3900);
    sweep(2 + random_.below(3));
    // The last try of a series goes out one timeout before that series ends.
    const auto series_lost = static_cast<std::size_t>((*heal_after_ + timeout) / series);
    require(failures_.size() <= stock_window * series_lost, "a pause cost more SMPs than it does on the stock library");
    check_failures_came_no_sooner_than_on_stock();
  }

  void check_burst() {
    sim::scope place = any_place();
    place.skip = static_cast<std::uint32_t>(random_.below(40));
    place.count = 1 + static_cast<std::uint32_t>(random_.below(12));
    fabric_.set_loss(1, place).value();
    sweep(4);
    require(failures_.empty(), "a short burst of loss cost an SMP");
  }

  // With a depth of 3 each holds the four SMPs that stock OpenSM sends. With 2, that mostly gets by on its retries.
  void check_bottleneck(std::size_t places, const std::function<duration()>& pick_time) {
    const auto depth = static_cast<std::uint32_t>(places);
    const std::string& slow = name_of(any_way_to_a_switch().end);
    fabric_.set_smp_queue(depth).value();
    const duration each = pick_time();
    switch (random_.below(3)) {
      case 0: fabric_.set_relay_time(each, slow).value(); break;
      case 1: fabric_.set_service_time(2 * each, slow).value(); break;
      default: fabric_.set_reply_buffer(each, depth).value();
    }
    sweep(2 + random_.below(5));
    require(failures_.empty(), "an SMP failed at a bottleneck that the stock library bears");
  }

  dice random_;
  tally& seen_;
  sim::fabric fabric_;
  bool drops_late_replies_;
  std::map<std::uint32_t, time_point> awaited_until_;  ///< By TID.
  bool is_wide_ = random_.chance(70);
  inspect::snapshot layout_;
  std::vector<way> ways_;
  std::vector<way*> to_ask_;
  bool is_first_round_ = false;
  std::optional<duration> heal_after_;
  time_point start_{};
  std::vector<duration> failures_;
  boost::asio::io_context context_{1};
  bind_handle smi_ =
      vendor::open(context_.get_executor(), {.custom_transport = attach()})
          .value()
          .bind({.mgmt_class = mgmt_class::subnet_directed, .requests = {.timeout = timeout, .backoff = 1}})
          .value();
};

}  // namespace

void run_broken_fabrics(std::uint64_t seed, tally& seen) {
  broken_tree{seed, seen}.run();
  broken_tree{seed, seen}.run_near_the_limit();
  broken_tree{seed, seen}.run_at_the_limit();
}

}  // namespace madbind::simulation
