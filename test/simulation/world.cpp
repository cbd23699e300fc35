#include "world.hpp"

#include <algorithm>
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/cancellation_signal.hpp>

#include "recabler.hpp"
#include "rogue.hpp"
#include "services.hpp"

namespace madbind::simulation {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t host_count = 3;  // The fourth is the rogue.

std::string node_name(std::size_t host) { return "host" + std::to_string(host + 1); }

enum class shape : std::uint8_t { plain, one_way, long_reply, double_sided };

/// One life of a program on a host. It stays after its end, so that a late handler can be caught.
struct program {
  std::optional<vendor> ports;
  std::optional<bind_handle> work;
  std::optional<simulation::services> services;
  madbind::limits limits;
  bool ending = false;
  bool unbound = false;
};

struct job {
  simulation::shape shape;
  std::size_t request_size;
  std::size_t reply_size;
  bool to_rogue;
  bool must_succeed;
  unsigned deliveries = 0;
  unsigned completions = 0;
  boost::asio::cancellation_signal stop{};
};

class world {
public:
  world(std::uint64_t seed, tally& seen)
      : random_{seed},
        seen_{seen},
        fabric_{sim::fabric::open("fat-tree:4,radix=4", {.simulated_time = true, .seed = seed}).value()} {
    fabric_.bring_up().value();
    rogue_.emplace(fabric_.attach(node_name(host_count)).value(), context_, random_);
    fabric_.set_delay(5us).value();
    for (std::size_t host = 0; host < host_count; ++host) start(host);
  }

  void run() {
    // Loss alone is repaired, so in some runs that is the only fault and nothing may fail.
    const bool stormy = random_.chance(85);
    if (!stormy) fabric_.set_loss(0.03).value();
    for (std::size_t steps = stormy ? 20 + random_.below(80) : 0; steps > 0; --steps) {
      random_.chance(20) ? strike() : work();
      if (random_.chance(50)) fabric_.run_for(context_, random_.any_pause());
    }
    if (stormy) fabric_.heal().value();
    recabler_.calm_down();
    fabric_.bring_up().value();
    check_fabric();
    calm_ = true;
    fabric_.run_for(context_, 10min);
    check_nothing_is_open();
    for (std::size_t host = 0; host < host_count; ++host) check_progress_from(host);
    for (std::size_t host = 0; host < host_count; ++host) stop(*running_.at(host));
    fabric_.run_for(context_, 1s);
    for (const program& past : programs_) require(past.unbound, "an unbind never completed");
  }

private:
  /// The simulator's own judgement, and the audit's, which knows nothing of it.
  void check_fabric() const {
    fabric_.wait(0s).value();
    for (const inspect::finding& found : inspect::audit(fabric_.snapshot().value())) require(false, found.text);
  }

  void check_nothing_is_open() const {
    for (const auto& [what, count] : open_) require(count == 0, std::string{what} + " did not complete exactly once");
  }

  void check_progress_from(std::size_t host) {
    for (const shape next : {shape::plain, shape::one_way, shape::long_reply, shape::double_sided}) {
      // Two at once, so that they can want the same TID.
      for (const shape kind : {next, shape::plain})
        submit(*running_.at(host), lids_.at((host + 1) % host_count), kind, true);
      fabric_.run_for(context_, 1min);
      check_nothing_is_open();
    }
    const counters counted = running_.at(host)->work->counters();
    require(counted.requests == counted.requests_answered + counted.requests_failed + counted.requests_pending,
            "the counters of requests do not add up");
    require(counted.requests_pending == 0, "a request is still counted as pending");
  }

  void start(std::size_t host) {
    program& fresh = *(running_.at(host) = &programs_.emplace_back());
    if (random_.chance(40)) {
      fresh.limits = {.pending_requests = 2 + random_.below(6),
                      .gmp_window = 1 + random_.below(3),
                      .unsolicited_bytes = 100'000,
                      .unsolicited_transfers = 4,
                      .unsolicited_bytes_per_peer = 50'000,
                      .unsolicited_transfers_per_peer = 2,
                      .receive_backlog = 2,
                      .rmpp_window = 1 + random_.below(16)};
    }
    vendor_options options{.custom_transport = fabric_.attach(node_name(host)).value(), .limits = fresh.limits};
    fresh.ports = vendor::open(context_.get_executor(), std::move(options)).value();
    lids_.at(host) = fresh.ports->port().lid;
    fresh.work =
        fresh.ports->bind({.mgmt_class = work_class, .methods = {method::set, method::send}, .oui = work_oui}).value();
    serve(fresh);
    fresh.services.emplace(*fresh.ports, open_, seen_);
    if (host == 0) fresh.services->become_administrator();
  }

  static void stop(program& old) {
    if (std::exchange(old.ending, true)) return;
    old.work->async_unbind([&old](error_code /*never*/) { old.unbound = true; });
    old.services->stop();
    old.work.reset();
    old.ports.reset();
  }

  void restart(std::size_t host) {
    stop(*running_.at(host));
    start(host);
  }

  /// Every handler of the working bind begins with this.
  void enter(const program& owner) const {
    require(!owner.unbound, "a handler ran after its unbind had completed");
    require(!starting_, "a handler ran inside the call that started it");
  }

  void maybe_restart_inside_handler(const program& owner) {
    if (!calm_ && !owner.ending && random_.chance(1))
      restart(static_cast<std::size_t>(std::ranges::find(running_, &owner) - running_.begin()));
  }

  void serve(program& owner) {
    owner.work->async_receive([this, &owner](error_code code, const message& request) {
      enter(owner);
      if (code) return;
      const bool answers = request.peer().lid != rogue_->own_lid() && take_request(request);
      if (owner.ending) return;
      if (answers) answer(owner, request);
      serve(owner);
      maybe_restart_inside_handler(owner);
    });
  }

  bool take_request(const message& request) {
    job& asked = jobs_.at(request.modifier());
    ++asked.deliveries;
    require(std::ranges::equal(request.data(), contents(asked.request_size, request.modifier())),
            "a request arrived with other bytes");
    return asked.shape != shape::one_way;
  }

  void answer(program& owner, const message& request) {
    const job& asked = jobs_.at(request.modifier());
    message reply = make_reply(request, !calm_ && random_.chance(5) ? mad_status::busy : mad_status::ok);
    if (reply.status() == mad_status::ok) reply.set_data(contents(asked.reply_size, ~request.modifier()));
    reply.set_rmpp(asked.shape != shape::plain && reply.status() == mad_status::ok);
    ++open_["a reply"];
    owner.work->async_reply(std::move(reply), [this, &owner](error_code /*any*/, const message& /*sent*/) {
      enter(owner);
      --open_["a reply"];
    });
  }

  std::size_t any_size() {
    constexpr std::array<std::size_t, 6> edges{0, 215, 431, 13'823, 14'039, 30'000};
    return random_.chance(40) ? edges.at(random_.below(edges.size())) + random_.below(3) : random_.below(3000);
  }

  void submit(program& owner, lid to, shape kind, bool must_succeed) {
    constexpr std::size_t one_mad = 216;
    const bool long_request = kind == shape::one_way || kind == shape::double_sided;
    const auto number = static_cast<std::uint32_t>(jobs_.size());
    job& asked = jobs_.emplace_back();
    asked.shape = kind;
    asked.request_size = long_request ? any_size() : one_mad;
    asked.reply_size = kind == shape::plain ? one_mad : any_size();
    asked.to_rogue = to == rogue_->own_lid();
    asked.must_succeed = must_succeed;
    message request{work_class, kind == shape::one_way ? method::send : method::set, work_attribute, number};
    request.set_data(contents(asked.request_size, number));
    request.set_rmpp(long_request);
    request_options options{.timeout = 1ms * (1 + random_.below(300)),
                            .retries = static_cast<unsigned>(must_succeed ? 9 : random_.below(5))};
    if (!must_succeed && random_.chance(10)) options.deadline = random_.any_pause() + 1ns;
    if (kind != shape::one_way && random_.chance(30)) {
      options.keep_tid = true;  // A few TIDs around the wrap, over and over.
      request.header().tid = static_cast<std::uint32_t>(0xffff'fffe + random_.below(4));
    }
    auto done =
        bind_cancellation_slot(asked.stop.slot(), [this, &owner, number](error_code code, const message& outcome) {
          enter(owner);
          complete(number, code, outcome);
          maybe_restart_inside_handler(owner);
        });
    ++open_["a request"];
    starting_ = true;
    if (kind == shape::one_way) {
      owner.work->async_send({.lid = to}, std::move(request), done);
    } else {
      owner.work->async_request({.lid = to}, std::move(request), options, done);
    }
    starting_ = false;
    require(owner.work->counters().requests_pending <= owner.limits.pending_requests,
            "more requests are pending than the limit allows");
  }

  void complete(std::uint32_t number, error_code code, const message& outcome) {
    job& asked = jobs_.at(number);
    require(++asked.completions == 1, "an operation completed twice");
    --open_["a request"];
    require(!code || !asked.must_succeed, "with no fault left but a little loss: " + explain(code, outcome).message());
    if (code) {
      require(std::ranges::equal(outcome.data(), contents(asked.request_size, number)),
              "a failure handed another message back");
      ++(code == boost::asio::error::operation_aborted ? seen_.cancelled
         : code == errc::queue_full                    ? seen_.refused
                                                       : seen_.failed);
      return;
    }
    require(outcome.attribute() == work_attribute || outcome.status() != mad_status::ok,
            "the answer to another question was a success");
    if (asked.to_rogue || (asked.shape != shape::one_way && outcome.status() != mad_status::ok)) return;
    ++seen_.whole;
    if (asked.shape == shape::one_way) return expect_delivery(asked);
    require(std::ranges::equal(outcome.data(), contents(asked.reply_size, ~number)),
            "a reply arrived with other bytes");
  }

  // In a storm, the receiver may restart between its last ACK and its handler.
  void expect_delivery(const job& asked) {
    if (!asked.must_succeed) return;
    ++open_["a timer"];
    bind_handle& clock = *running_.front()->work;
    clock.async_wait_until(clock.now() + 30s, [this, &asked](error_code /*never*/) {
      --open_["a timer"];
      require(asked.deliveries == 1, "a message that was acknowledged did not arrive exactly once");
    });
  }

  void work() {
    const std::size_t host = random_.below(host_count);
    program& owner = *running_.at(host);
    const lid peer = lids_.at((host + 1 + random_.below(host_count - 1)) % host_count);
    const std::size_t choice = random_.below(100);
    if (choice < 75)
      return submit(owner, random_.chance(10) ? rogue_->own_lid() : peer, static_cast<shape>(random_.below(4)), false);
    if (choice < 85 && !jobs_.empty()) {
      job& recent = jobs_.at(jobs_.size() - 1 - random_.below(std::min<std::size_t>(jobs_.size(), 4)));
      return recent.stop.emit(boost::asio::cancellation_type::terminal);
    }
    if (choice < 92) return rogue_->provoke(peer);
    if (choice < 95) return owner.services->connect(peer);
    owner.services->look_up(lid{static_cast<std::uint16_t>(100 + random_.below(4))});
  }

  void strike() {
    const std::size_t host = random_.below(host_count);
    const double likelihood = static_cast<double>(random_.below(31)) / 100;
    switch (random_.below(15)) {
      case 0:
      case 1: return fabric_.set_loss(likelihood).value();
      case 2: return fabric_.set_duplication(likelihood).value();
      case 3: return fabric_.set_reordering(likelihood).value();
      case 4: return fabric_.set_delay(random_.any_pause() / 16).value();
      case 5:
        return fabric_.set_loss(1, {.node = "leaf1", .port = static_cast<std::uint8_t>(3 + random_.below(2))}).value();
      case 6: return fabric_.unlink(node_name(host), 1).value();
      case 7: return restart(host);
      case 8:
      case 9:
      case 10: fabric_.heal().value(); return fabric_.bring_up().value();
      default: ++seen_.scripted; return recabler_.strike(host);
    }
  }

  dice random_;
  tally& seen_;
  sim::fabric fabric_;
  recabler recabler_{fabric_, random_};
  std::deque<job> jobs_;  ///< Their signals outlast the context, which may hold their handlers.
  boost::asio::io_context context_{1};
  std::optional<rogue> rogue_;
  std::deque<program> programs_;
  std::array<program*, host_count> running_{};
  std::array<lid, host_count> lids_{};
  ledger open_;
  bool starting_ = false;
  bool calm_ = false;
};

}  // namespace

void run_world(std::uint64_t seed, tally& seen) { world{seed, seen}.run(); }

}  // namespace madbind::simulation
