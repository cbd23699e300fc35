// An SA on the bind API, with a pool of workers: first below its capacity, and then while two hosts flood it.
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <deque>

#include "common.hpp"
#include "world.hpp"

namespace madbind::simulation {
namespace {

using namespace std::chrono_literals;

constexpr int table_cost = 8;
constexpr duration phase_length = 4s;
constexpr request_options as_linux{.timeout = 100ms, .retries = 10, .backoff = 1, .window = 100'000};
constexpr request_options patiently{.timeout = 30s, .retries = 0, .window = 100'000};

struct asker {
  bind_handle bind;
  std::size_t asked = 0;
  std::size_t answered = 0;
  duration served{};
};

class storm {
public:
  storm(std::uint64_t seed, tally& seen)
      : random_{seed},
        seen_{seen},
        fabric_{sim::fabric::open("fat-tree:8,radix=4", {.simulated_time = true, .seed = seed}).value()} {
    fabric_.bring_up().value();
    const auto open = [this](const std::string& host, const bind_options& options) {
      vendor_options chosen{.custom_transport = fabric_.attach(host).value(), .limits = {.receive_backlog = backlog_}};
      chosen.log = [this](log_level /*level*/, std::string_view line) {
        if (line.find("the SA") != std::string_view::npos) log_.emplace_back(line);
      };
      return vendor::open(context_.get_executor(), std::move(chosen)).value().bind(options).value();
    };
    sa_ = open("host1", {.mgmt_class = mgmt_class::subnet_admin,
                         .methods = {method::get, method::get_table, method::set},
                         .admission = {.places = places_, .patience = 1s}});
    for (int host = 2; host <= 8; ++host)
      askers_.push_back({open("host" + std::to_string(host), {.mgmt_class = mgmt_class::subnet_admin})});
  }

  void run() {
    receive();
    stay_below_capacity();
    flood();
    seen_.stale += sa_->counters().dropped_stale;
    askers_.clear();
    sa_.reset();
    fabric_.run(context_);
  }

private:
  void stay_below_capacity() {
    for (asker& next : askers_) keep_asking(next, 0.05, method::get, fabric_.now() + phase_length);
    fabric_.run_for(context_, phase_length + 2s);
    for (const asker& next : askers_) require(next.answered == next.asked, "a query failed below capacity");
    require(std::ranges::is_sorted(queries_seen_) && queries_seen_.size() == sent_, "below capacity, order was lost");
    require(log_.empty(), "an overload was logged below capacity");
  }

  void flood() {
    const time_point end = fabric_.now() + phase_length;
    keep_asking(askers_[0], 2 + static_cast<double>(random_.below(3)), method::get, end);
    keep_asking(askers_[1], 3, random_.chance(50) ? method::get : method::get_table, end);
    for (asker& next : std::span{askers_}.subspan(2)) keep_asking(next, 0.04, method::get, end);
    fabric_.run_for(context_, 1s);
    for (asker& next : askers_) next.served = {};
    // A peer that overflows the queue loses its oldest, so only one with room is promised this.
    bool is_patient_answered = backlog_ < 1000;
    askers_[0].bind.async_request(to_sa(), numbered(method::get), patiently, [&](error_code code, const message&) {
      is_patient_answered = is_patient_answered || (!code && fabric_.now() < end);
    });
    for (int count = 0; count < 20; ++count) {
      askers_[0].bind.async_request(to_sa(), numbered(method::set), patiently,
                                    [](error_code code, const message&) { require(!code, "a Set was lost"); });
    }
    fabric_.run_for(context_, end - fabric_.now());

    duration all{};
    for (const asker& next : askers_) all += next.served;
    const duration could = (phase_length - 1s) * static_cast<int>(workers_);
    require(all > could * 8 / 10, "the workers stood idle in a storm");
    // With more places than workers, a query is also charged for its wait in the pool.
    const duration share = could / (places_ == workers_ ? 4 : 20);
    require(std::min(askers_[0].served, askers_[1].served) > share, "a flooding peer did not get its share");
    fabric_.run_for(context_, 2min);
    for (const asker& next : std::span{askers_}.subspan(2))
      require(next.answered == next.asked, "a modest peer was not answered in a storm");
    require(is_patient_answered, "a patient asker was not answered in a storm");
    require(std::ranges::is_sorted(sets_seen_) && sets_seen_.size() == 20, "Sets were reordered or dropped");
    require(log_.size() == 2 && log_[1].find("has ended") != std::string::npos, "the log lacks the overload");
    const std::size_t first_named = log_[0].find("LID ");
    const auto names = [&](const asker& peer) {
      return log_[0].find("LID " + to_string(peer.bind.port().lid) + ':') == first_named;
    };
    require(names(askers_[0]) || names(askers_[1]), "the log blames a modest peer");
  }

  [[nodiscard]] address to_sa() const { return {.lid = sa_->port().lid}; }
  [[nodiscard]] duration cost_of(method verb) const { return service_ * (verb == method::get ? 1 : table_cost); }
  message numbered(method verb) { return {mgmt_class::subnet_admin, verb, sa_attribute::path_record, ++sent_}; }

  /// `load` is a share of the SA's capacity.
  void keep_asking(asker& from, double load, method verb, time_point end) {
    const double gaps = static_cast<double>(50 + random_.below(101)) / 100 / load / static_cast<double>(workers_);
    const time_point due = fabric_.now() + std::chrono::duration_cast<duration>(cost_of(verb) * gaps);
    from.bind.async_wait_until(due, [=, this, &from](error_code code) {
      if (code || fabric_.now() >= end) return;
      ++from.asked;
      from.bind.async_request(to_sa(), numbered(verb), as_linux,
                              [&from](error_code failed, const message&) { from.answered += failed ? 0U : 1U; });
      keep_asking(from, load, verb, end);
    });
  }

  void receive() {
    sa_->async_receive([this](error_code code, const message& request) {
      if (code) return;
      (request.method() == method::set ? sets_seen_ : queries_seen_).push_back(request.modifier());
      if (request.method() == method::set) reply_to(request);
      if (request.method() != method::set) in_pool_.push_back(request);
      // A table that a Get has overtaken takes no place.
      require(in_pool_.size() + working_ < places_ + workers_, "the program holds more than its places");
      work();
      receive();
    });
  }

  void work() {
    for (; working_ < workers_ && !in_pool_.empty(); ++working_, in_pool_.pop_front()) {
      const duration cost = cost_of(in_pool_.front().method());
      sa_->async_wait_until(fabric_.now() + cost, [this, cost, query = in_pool_.front()](error_code code) {
        if (code) return;
        for (asker& next : askers_) next.served += next.bind.port().lid == query.peer().lid ? cost : duration{};
        --working_;
        reply_to(query);
        work();
      });
    }
  }

  void reply_to(const message& request) {
    sa_->async_reply(make_reply(request), [](error_code /*code*/, const message& /*sent*/) {});
  }

  dice random_;
  tally& seen_;
  std::size_t workers_ = 2 + random_.below(3);
  std::size_t places_ = workers_ + (random_.chance(30) ? random_.below(4) : 0);
  std::size_t backlog_ = random_.chance(30) ? 100 : 16384;
  duration service_ = 1ms * (12 + random_.below(12));
  sim::fabric fabric_;
  std::vector<std::string> log_;
  std::vector<std::uint32_t> queries_seen_;
  std::vector<std::uint32_t> sets_seen_;
  std::deque<message> in_pool_;
  std::size_t working_ = 0;
  std::uint32_t sent_ = 0;
  boost::asio::io_context context_{1};
  std::optional<bind_handle> sa_;
  std::vector<asker> askers_;
};

}  // namespace

// A storm has as many packets as ten seeds of all the rest.
void run_storm(std::uint64_t seed, tally& seen) {
  if (seed % 10 == 0) storm{seed, seen}.run();
}

}  // namespace madbind::simulation
