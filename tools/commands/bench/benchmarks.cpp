#include "tools/commands/bench/benchmarks.hpp"

#include <malloc.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <chrono>
#include <cstring>
#include <fstream>
#include <optional>
#include <random>
#include <stdexcept>

#include <madbind/resolver.hpp>
#include <madbind/sim.hpp>
#include <madbind/vendor.hpp>

namespace madbind::tools {
namespace {

using namespace std::chrono_literals;

constexpr mgmt_class bulk_class{0x3e};
constexpr std::uint32_t bulk_oui = 0x001405;

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error{std::string{"the benchmark's result is wrong: "} + what};
}

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

/// How far the resident memory has risen above what it was at the start, at its highest.
class memory_gauge {
public:
  [[nodiscard]] double peak_bytes() const { return highest() - start_; }

private:
  static double highest() {
    std::ifstream status{"/proc/self/status"};
    double kibibytes = 0;
    for (std::string word; status >> word && word != "VmHWM:";) continue;
    expect(static_cast<bool>(status >> kibibytes), "/proc/self/status has no VmHWM");
    return kibibytes * 1024;
  }
  static double restart() {
    (void)::malloc_trim(0);
    expect(static_cast<bool>(std::ofstream{"/proc/self/clear_refs"} << '5' << std::flush), "the peak cannot be reset");
    return highest();
  }

  double start_ = restart();
};

class testbed {
public:
  explicit testbed(bool simulated_time = false)
      : fabric{sim::fabric::open("fat-tree:36", {.simulated_time = simulated_time}).value()} {
    fabric.bring_up().value();
  }

  vendor open(std::string_view node) {
    vendor_options options{.custom_transport = fabric.attach(node).value()};
    options.limits.pending_requests *= 2;
    options.limits.port_smp_window = options.limits.pending_requests;
    options.log = [](log_level, std::string_view) {};  // Some benchmarks hold simulated time still, on purpose.
    return vendor::open(context.get_executor(), std::move(options)).value();
  }
  template <class Done>
  void run_until(Done done) {
    for (context.restart(); !done();) expect(context.run_one() != 0, "the work stopped early");
  }

  boost::asio::io_context context{1};
  sim::fabric fabric;
};

/// Keeps a number of NodeInfo requests to the nearest switch pending.
class pinger {
public:
  pinger(testbed& bed, std::uint32_t window)
      : bed_{bed},
        smi_{bed.open("host1")
                 .bind({.mgmt_class = mgmt_class::subnet_directed, .requests = {.timeout = 1h, .window = window}})
                 .value()} {
    question_.set_route({1});
  }

  void add(std::size_t count) {
    for (; count > 0; --count) ask();
  }
  /// These go out at once, to a port with no cable, and stay in flight.
  void add_unanswered(std::size_t count) {
    bed_.fabric.unlink("leaf1", 2).value();
    message lost = question_;
    lost.set_route({1, 2});
    for (std::size_t sent = 0; sent < count; ++sent)
      smi_.async_request(directed, lost, {.window = UINT32_MAX}, [](error_code, const message&) {});
    bed_.run_until([this, count] { return smi_.counters().packets_sent >= count; });
  }

  double nanoseconds_each(std::size_t count) {
    const std::size_t before = answered_;
    const double taken = seconds_for([&] { bed_.run_until([&] { return answered_ >= before + count; }); });
    return taken * 1e9 / static_cast<double>(answered_ - before);
  }

private:
  void ask() {
    smi_.async_request(directed, question_, [this](error_code code, const message& reply) {
      expect(!code && reply.data_as<wire::node_info>().type == node_type::switch_node, "a reply is not the switch's");
      ++answered_;
      ask();
    });
  }

  testbed& bed_;
  bind_handle smi_;
  message question_{mgmt_class::subnet_directed, method::get, smp_attribute::node_info};
  std::size_t answered_ = 0;
};

double nanoseconds_each(std::uint32_t window, std::size_t pending, std::size_t unanswered, std::size_t count) {
  testbed bed;
  pinger client{bed, window};
  if (unanswered > 0) client.add_unanswered(unanswered);
  client.add(pending);
  client.nanoseconds_each(count / 10);
  return client.nanoseconds_each(count);
}

std::byte pattern_at(std::size_t index) noexcept {
  return static_cast<std::byte>(index ^ (index >> 8) ^ (index >> 16));
}

/// A request, and a reply of `size` bytes from a far host. Returns the time taken on the fabric's clock.
duration fetch_from_afar(testbed& bed, std::size_t size) {
  bind_handle client = bed.open("host1").bind({.mgmt_class = bulk_class, .oui = bulk_oui}).value();
  bind_handle server =
      bed.open("host36").bind({.mgmt_class = bulk_class, .methods = {method::get}, .oui = bulk_oui}).value();
  time_point start{};
  duration taken{};
  server.async_receive([&](error_code code, const message& request) {
    expect(!code, "the request did not arrive");
    message reply = make_reply(request);
    reply.resize_data(size);
    std::ranges::generate(reply.data(), [index = std::size_t{}]() mutable { return pattern_at(index++); });
    start = bed.fabric.now();
    server.async_reply(std::move(reply), [](error_code, const message&) {});
  });
  client.async_request(
      {.lid = server.port().lid}, {bulk_class, method::get, attribute{0xff00}}, {.timeout = 10s},
      [&](error_code code, const message& reply) {
        taken = bed.fabric.now() - start;
        const auto fits = [index = std::size_t{}](std::byte next) mutable { return next == pattern_at(index++); };
        expect(!code && reply.data().size() == size && std::ranges::all_of(reply.data(), fits), "other bytes came");
      });
  bed.fabric.run(bed.context);
  return taken;
}

double seconds_to_copy(std::size_t size) {
  constexpr std::size_t piece = 200;
  const std::vector<std::byte> from(size, std::byte{1});
  std::vector<std::byte> to(size, std::byte{2});
  const double taken = seconds_for([&] {
    for (std::size_t at = 0; at < size; at += piece) std::memcpy(&to[at], &from[at], std::min(piece, size - at));
  });
  expect(from == to, "the copy differs");
  return taken;
}

/// Knows every name, so that filling the cache needs no other host.
class oracle final : public resolution::provider {
public:
  [[nodiscard]] std::string_view name() const override { return "oracle"; }
  void locate(const host& /*who*/, const answer<resolution::location>& done) override {
    done(resolution::location{.gid = {default_subnet_prefix, guid{++known_}}});
  }
  void route(const sa::path_query& query, const answer<sa::path_record>& done) override {
    done(sa::path_record{.dgid = query.dgid.value_or(gid{}), .dlid = lid{7}});
  }

private:
  std::uint64_t known_ = 0;
};

struct lookup_cost {
  double nanoseconds;
  std::uint64_t packets;
};

lookup_cost cached_lookups(std::size_t entries) {
  constexpr std::size_t count = 300'000;
  testbed bed{true};
  const auto make_oracle = [](resolution::endpoint&) -> result<std::unique_ptr<resolution::provider>> {
    return std::make_unique<oracle>();
  };
  resolver names = resolver::open(bed.open("host1"), {.providers = {make_oracle}}).value();
  std::size_t answered = 0;
  const auto look_up = [&](std::size_t number) {
    const std::size_t before = answered;
    names.async_resolve({host::parse("node" + std::to_string(1'000'000 + number), host::kind::name).value()},
                        [&answered, number](const result<resolution::resolved>& found) {
                          expect(found && raw(found->path.dgid.guid) == number + 1,
                                 "a lookup gave another host's path");
                          ++answered;
                        });
    bed.run_until([&] { return answered > before; });
  };
  for (std::size_t number = 0; number < entries; ++number) look_up(number);
  bed.context.poll();
  const std::uint64_t packets = bed.fabric.statistics().value().packets;
  std::minstd_rand random{1};
  const double taken = seconds_for([&] {
    for (std::size_t done = 0; done < count; ++done) look_up(random() % entries);
  });
  return {taken * 1e9 / count, bed.fabric.statistics().value().packets - packets};
}

struct hosts_cost {
  double seconds;
  double bytes;
};

/// Until every host has joined its groups, at an SA that only agrees. Each is less what the bare fabric takes.
hosts_cost cost_of_hosts(std::uint64_t count) {
  const auto cost_with = [&](sim::host_stack hosts) {
    const memory_gauge memory;
    std::optional<sim::fabric> fabric;
    double taken = seconds_for([&] {
      fabric = sim::fabric::open("fat-tree:" + std::to_string(count) + ",radix=36,levels=3",
                                 {.simulated_time = true, .hosts = hosts})
                   .value();
    });
    const auto agree = [&fabric](sim::sighting& seen) {
      if (seen.is_leaving || seen.mad.mgmt_class() != mgmt_class::subnet_admin || wire::is_response(seen.mad.header()))
        return;
      auto record = sa::decode<sa::member_record>(seen.mad.data());
      // It loses the first try for each of the three later groups, so that all of those joins are pending at once.
      seen.drop = fabric->now() == time_point{} && record.mgid.guid != guid{0xffff'ffff};
      record.mlid = first_multicast_lid;
      seen.answer = make_reply(seen.mad);
      sa::encode(record, seen.answer->data());
    };
    fabric->set_hook(agree, "host1").value();
    fabric->bring_up().value();
    boost::asio::io_context idle;
    taken += seconds_for([&] { fabric->run_for(idle, 2s); });
    const double peak = memory.peak_bytes();
    expect(hosts == sim::host_stack::none || fabric->hosts().value().joined == count, "not every host has joined");
    return hosts_cost{taken, peak};
  };
  const hosts_cost bare = cost_with(sim::host_stack::none);
  const hosts_cost living = cost_with(sim::host_stack::ipoib);
  return {(living.seconds - bare.seconds) / static_cast<double>(count),
          (living.bytes - bare.bytes) / static_cast<double>(count)};
}

}  // namespace

figures measure_living_hosts() {
  const hosts_cost few = cost_of_hosts(1296);
  const hosts_cost many = cost_of_hosts(11'664);
  return {{"1296_hosts", few.seconds * 1e6, "us each, to start and join"},
          {"11664_hosts", many.seconds / few.seconds, "times that"},
          {"memory", many.bytes / 1024, "KiB each, at the peak"}};
}

figures measure_round_trips() {
  return {{"window_1", std::round(1e9 / nanoseconds_each(1, 1, 0, 300'000)), "per second"},
          {"window_64", std::round(1e9 / nanoseconds_each(64, 64, 0, 1'000'000)), "per second"}};
}

// Requests are pending either behind a window, each waiting its turn, or on the wire with a TID and a timer.
figures measure_pending() {
  constexpr std::size_t few = 1000;
  constexpr std::size_t many = 1'000'000;
  const double few_queued = nanoseconds_each(64, few, 0, many);
  const double few_in_flight = nanoseconds_each(64, 64, few, many);
  const memory_gauge memory;
  const double many_in_flight = nanoseconds_each(64, 64, many, many);
  const double bytes_each = memory.peak_bytes() / many;
  (void)::malloc_trim(0);
  const double many_queued = nanoseconds_each(64, many, 0, many);
  return {{"1000_queued", few_queued, "ns each"},
          {"1000000_queued", many_queued / few_queued, "times that"},
          {"1000_in_flight", few_in_flight, "ns each"},
          {"1000000_in_flight", many_in_flight / few_in_flight, "times that"},
          {"memory", bytes_each - wire::mad_size, "bytes each beyond the MAD"}};
}

figures measure_rmpp() {
  constexpr std::size_t size = 64'000'000;
  const double copying = seconds_to_copy(size);
  testbed bed;
  const memory_gauge memory;
  const double taken = std::chrono::duration<double>{fetch_from_afar(bed, size)}.count();
  // Both ends are in this process. Each is charged with all but the other's copy of the message.
  return {{"rate", size / 1e6 / taken, "MB/s"},
          {"time", taken / copying, "times that of copying it in 200-byte pieces"},
          {"memory", (memory.peak_bytes() / size) - 1, "times the message, at most, at each end"}};
}

figures measure_rmpp_with_loss() {
  const auto time_at = [](double loss) {
    testbed bed{true};
    bed.fabric.set_delay(5us).value();
    bed.fabric.set_packet_time(1us).value();
    bed.fabric.set_loss(loss).value();
    return static_cast<double>(fetch_from_afar(bed, 16'000'000).count());
  };
  return {{"goodput", time_at(0) / time_at(0.01), "of that with no loss, in simulated time"}};
}

figures measure_resolver() {
  const lookup_cost few = cached_lookups(1000);
  const lookup_cost many = cached_lookups(100'000);
  return {{"1000_entries", few.nanoseconds, "ns each"},
          {"100000_entries", many.nanoseconds / few.nanoseconds, "times that"},
          {"packets", static_cast<double>(few.packets + many.packets), "sent"}};
}

}  // namespace madbind::tools
