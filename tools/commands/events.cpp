#include <fmt/chrono.h>
#include <fmt/format.h>

#include <array>
#include <chrono>

#include <madbind/sa/events.hpp>
#include <madbind/text.hpp>

#include "tools/cli/common_options.hpp"
#include "tools/cli/event_loop.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct events_arguments {
  port_arguments port;
  bool json = false;
  bool private_qp = false;
  std::vector<std::string> traps;
  std::uint64_t sm_key = 0;
  std::uint64_t count = UINT64_MAX;
};

template <class Value>
cell shown_if(const std::optional<Value>& value) {
  return value ? shown(*value) : cell{};
}

void print(const sa::notice& news, bool json) {
  constexpr std::array<column, 12> columns{{{"time", ""},
                                            {"trap", ""},
                                            {"name", ""},
                                            {"generic", ""},
                                            {"type", ""},
                                            {"producer", ""},
                                            {"issuer_lid", ""},
                                            {"issuer_gid", ""},
                                            {"gid", ""},
                                            {"lid", ""},
                                            {"port", ""},
                                            {"details", ""}}};
  const auto now = std::chrono::system_clock::now();
  const std::string time =
      fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(now)),
                  std::chrono::duration_cast<std::chrono::milliseconds>(now.time_since_epoch()).count() % 1000);
  const std::string name{news.generic ? to_string(news.trap) : "vendor"};
  if (news.missed != 0) say(fmt::format("{} traps were missed, because the output was not read", news.missed));
  if (json) {
    std::string details;
    for (const std::byte next : news.details) details += fmt::format("{:02x}", std::to_integer<unsigned>(next));
    print_json_object(columns, {time, shown(raw(news.trap)), name, news.generic, shown(news.type), shown(news.producer),
                                shown(news.issuer_lid), shown(news.issuer_gid), shown_if(news.subject_gid),
                                shown_if(news.subject_lid), shown_if(news.subject_port), details});
  } else {
    std::string subject = news.subject_gid ? to_string(*news.subject_gid)
                                           : "LID " + to_string(news.subject_lid.value_or(news.issuer_lid));
    if (news.subject_port) subject += fmt::format(" port {}", *news.subject_port);
    fmt::print("{}  {:>5}  {:<20}  {}\n", time, raw(news.trap), name, subject);
  }
  finish_output();
}

void follow(sa::subscription& traps, const events_arguments& given, std::uint64_t left, event_loop& loop) {
  if (left == 0) return loop.stop();
  traps.async_next([&traps, &given, left, &loop](const result<sa::notice>& news) {
    if (!news) return news.error().code() == errc::unbound ? void() : loop.fail(news.error());
    print(*news, given.json);
    follow(traps, given, left - 1, loop);
  });
}

int events(const events_arguments& given) {
  sa::subscription_options options{
      .private_qp = given.private_qp,
      .vendor_traps = given.traps.empty(),
      .sm_key = given.sm_key,
      .on_resubscribed =
          [] { say("subscribed again, after a change of the SM or the port; traps may have been missed"); },
      .requests = given.port.requests};
  for (const std::string& text : given.traps) {
    const auto number = base::parse_number<std::uint16_t>(text);
    if (!number) throw usage_error{"--trap takes a trap's number, not " + base::quote(text)};
    options.traps.push_back(sa::trap{*number});
  }
  event_loop loop;
  const local_ports ports{given.port, loop.executor()};
  result<sa::subscription> opened = sa::subscription::open(ports, options);
  if (!opened && opened.error().code() == errc::in_use) {
    options.private_qp = true;
    if (auto own = sa::subscription::open(ports, options)) opened = std::move(own);
  }
  sa::subscription traps = std::move(opened).value();
  traps.async_subscribed([&loop](const result<void>& agreed) {
    if (agreed) say("subscribed");
    if (!agreed && agreed.error().code() != errc::unbound) loop.fail(agreed.error());
  });
  follow(traps, given, given.count, loop);
  loop.run();

  // With no SM to answer, this would wait for every retry.
  bind_handle clock = ports.bind({.mgmt_class = mgmt_class::subnet_admin}).value();
  clock.async_wait_until(clock.now() + std::chrono::seconds{1}, [&loop](error_code) { loop.stop(); });
  traps.async_close([&loop](const result<void>& /*either*/) { loop.stop(); });
  loop.run();
  return 0;
}

}  // namespace

void add_events(command& top) {
  command own = top.add("events", "Subscribe to traps, and print them until stopped",
                        "madbind events --trap 64 --trap 65 --json");
  auto& given = own.performs<events_arguments>(events);
  own.flag("--json", "Print an object on each line", given.json);
  own.texts("--trap", "N", "Only this trap; may be repeated", given.traps);
  own.number<std::uint64_t>("--count", "N", "Stop after this many", given.count, 1);
  own.flag("--private-qp", "Receive on a queue pair of our own. Default: on QP1, unless another program does",
           given.private_qp);
  add_sm_key(own, given.sm_key);
  add_port_options(own, given.port);
}

}  // namespace madbind::tools
