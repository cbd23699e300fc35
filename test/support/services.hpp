// A small fabric in simulated time, with a stand-in SA that a test can script.
#pragma once

#include <functional>

#include "two_hosts.hpp"

namespace madbind::test {

/// What an operation of a service completed with.
template <class Value>
struct kept {
  auto handler() {
    return [this](result<Value> ended) {
      BOOST_TEST(!outcome.has_value(), "a handler was called twice");
      outcome.emplace(std::move(ended));
    };
  }
  [[nodiscard]] bool succeeded() const {
    if (outcome && !*outcome) BOOST_TEST_INFO(outcome->error().message());
    return outcome && outcome->has_value();
  }
  [[nodiscard]] error_code code() const { return outcome && !*outcome ? outcome->error().code() : error_code{}; }

  std::optional<result<Value>> outcome;
};

/// Keeps each request, and by default sends it back.
class scripted_sa {
public:
  explicit scripted_sa(const vendor& at)
      : bind{at.bind({.mgmt_class = mgmt_class::subnet_admin,
                      .methods = {method::get, method::set, method::get_table, method::remove}})
                 .value()} {
    listen();
  }

  void echo(const message& request) {
    message reply = make_reply(request);
    reply.set_data(request.data());
    send(std::move(reply));
  }
  void send(message reply) {
    bind.async_reply(std::move(reply), [](error_code, const message&) {});
  }

  /// To whoever subscribed last.
  void report(std::uint16_t trap, std::uint64_t own_tid, const gid& subject = {}) {
    message notice{mgmt_class::subnet_admin, method::report, attribute::notice};
    notice.header().tid = own_tid;
    notice.data()[0] = std::byte{0x83};
    wire::view<wire::be16>(notice.data().subspan(4)) = trap;
    wire::view<wire::gid>(notice.data().subspan(16)) = {subject.prefix, raw(subject.guid)};
    bind.async_request(subscriber, notice, {.keep_tid = true},
                       [this](error_code code, const message&) { reports_answered += code ? 0U : 1U; });
  }

  bind_handle bind;
  std::vector<message> requests;
  std::function<void(const message&)> serve = [this](const message& request) { echo(request); };
  address subscriber;
  unsigned reports_answered = 0;

private:
  void listen() {
    bind.async_receive([this](error_code code, const message& request) {
      if (code) return;
      if (request.attribute() == attribute::inform_info) subscriber = request.peer();
      requests.push_back(request);
      serve(request);
      listen();
    });
  }
};

struct small_fabric {
  small_fabric() { fabric.bring_up().value(); }

  vendor at(std::string_view node) {
    return vendor::open(io.get_executor(), {.custom_transport = fabric.attach(node).value()}).value();
  }
  void pass(duration span = 1ms) { fabric.run_for(io, span); }
  template <class Value>
  kept<Value>& await(kept<Value>& awaited) {
    for (int waits = 0; !awaited.outcome; pass(10ms)) BOOST_TEST_REQUIRE(++waits < 100'000, "it never completed");
    return awaited;
  }

  sim::fabric fabric = sim::fabric::open("fat-tree:6", {.simulated_time = true}).value();
  asio::io_context io;
};

}  // namespace madbind::test
