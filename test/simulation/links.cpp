// A link on the model of reliable connections, with traffic both ways.
#include <array>
#include <boost/asio/io_context.hpp>
#include <optional>

#include "common.hpp"
#include "model_connections.hpp"
#include "world.hpp"

namespace madbind::simulation {
namespace {

using namespace std::chrono_literals;

struct side {
  std::optional<link::connection> link;
  std::vector<std::size_t> sizes;  ///< Of the messages that it has sent.
  std::size_t sends_ended = 0;
  std::size_t confirmed = 0;
  std::size_t received = 0;
  bool is_reading = false;
  std::optional<error_code> last_word;
};

class link_world {
public:
  link_world(std::uint64_t seed, tally& seen) : random_{seed}, seen_{seen} {
    fabric_.bring_up().value();
    const std::size_t slowest = std::size_t{1} << (8 + random_.below(17));
    model_.transit = [this, slowest](std::size_t) { return duration{random_.below(slowest)}; };
  }

  void run() {
    connect();
    const bool has_faults = random_.chance(25);
    if (has_faults) {
      model_.fails = [this](test::model_connections::action, lid) { return random_.below(300) == 0; };
      model_.loses = [this, percent = random_.chance(50) ? 3U : 70U](const bytes&, lid) {
        return random_.chance(percent);
      };
    }
    for (std::size_t steps = random_.below(150); steps > 0; --steps) take_step();
    const std::size_t closer = random_.below(2);
    std::optional<result<void>> closed;
    sides_[closer].link->async_close([&closed](result<void> outcome) { closed = std::move(outcome); });
    drains_ = true;
    for (const std::size_t end : {0U, 1U}) read(end);
    fabric_.run_for(io_, 1h);

    require(closed.has_value() && model_.open_queues() == 0, "a link did not end");
    for (const std::size_t end : {0U, 1U}) {
      const side& own = sides_[end];
      require(own.sends_ended == own.sizes.size() && own.last_word.has_value(), "an operation of a link did not end");
      require(sides_[1 - end].received >= own.confirmed, "a link lost a message that it had confirmed");
    }
    if (has_faults) return;
    require(*closed && sides_[1 - closer].last_word == errc::link_closed, "a sound link broke");
    require(sides_[closer].confirmed == sides_[closer].sizes.size(), "closing a link lost a message");
  }

private:
  vendor at(std::string_view node) {
    return vendor::open(io_.get_executor(), {.custom_transport = fabric_.attach(node).value()}).value();
  }

  link::options any_options() {
    return {.transports = {model_.choice()},
            .receive_credits = static_cast<std::uint32_t>(1 + random_.below(random_.chance(70) ? 4 : 40)),
            .patience = random_.chance(50) ? 1s : 10s};
  }

  void connect() {
    const vendor far = at("host2");
    link::listener listener = link::listener::open(far, any_options()).value();
    const auto into = [](side& own) {
      return [&own](result<link::connection> made) { own.link = std::move(made).value(); };
    };
    listener.async_accept(into(sides_[1]));
    link::connector{at("host1"), any_options()}.async_connect({.lid = far.port().lid}, into(sides_[0]));
    fabric_.run_for(io_, 1s);
    for (const side& own : sides_) require(own.link && own.link->transport() == "rc", "rc was not agreed on");
  }

  void take_step() {
    const std::size_t end = random_.below(2);
    const std::size_t choice = random_.below(10);
    if (choice < 4) return send(sides_[end]);
    if (choice < 8) return read(end);
    fabric_.run_for(io_, random_.any_pause());
  }

  void send(side& own) {
    const std::size_t size =
        random_.chance(2) ? ((1 + random_.below(3)) * 65'536) + random_.below(3) - 1 : random_.below(40);
    own.link->async_send(contents(size, own.sizes.size()), [&own](const result<void>& outcome) {
      ++own.sends_ended;
      if (outcome) require(++own.confirmed == own.sends_ended, "a send succeeded after an earlier one had failed");
    });
    own.sizes.push_back(size);
  }

  void read(std::size_t end) {
    side& own = sides_[end];
    if (own.last_word || std::exchange(own.is_reading, true)) return;
    own.link->async_receive([this, &own, end](const result<bytes>& got) {
      own.is_reading = false;
      if (!got) return void(own.last_word = got.error().code());
      const std::vector<std::size_t>& sizes = sides_[1 - end].sizes;
      require(own.received < sizes.size() && *got == contents(sizes[own.received], own.received),
              "a link delivered a message damaged, twice or out of order");
      ++own.received;
      ++seen_.connected_messages;
      if (drains_) read(end);
    });
  }

  dice random_;
  tally& seen_;
  test::model_connections model_;
  sim::fabric fabric_ = sim::fabric::open("fat-tree:2", {.simulated_time = true}).value();
  boost::asio::io_context io_;
  std::array<side, 2> sides_;
  bool drains_ = false;
};

}  // namespace

void run_links(std::uint64_t seed, tally& seen) { link_world{seed, seen}.run(); }

}  // namespace madbind::simulation
