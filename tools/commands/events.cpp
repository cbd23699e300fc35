#include <fmt/chrono.h>
#include <fmt/format.h>

#include <chrono>
#include <map>

#include <madbind/sa/client.hpp>
#include <madbind/sa/events.hpp>
#include <madbind/text.hpp>

#include "tools/cli/common_options.hpp"
#include "tools/cli/event_loop.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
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
  std::string names;
};

/// The names of the fabric's ports. They are read ahead, since the SA has forgotten a port by the time that it says
/// that the port has gone.
class port_directory {
public:
  port_directory(const vendor& ports, const events_arguments& given)
      : names_{given.names},
        sa_{sa::client::open(ports, {.sm_key = given.sm_key, .requests = {.retries = 1}}).value()} {}

  /// Calls `then` once the SA has answered, or has failed to.
  void learn(const sa::node_query& which, const std::function<void()>& then) {
    sa_.async_get_table(which, [this, then](const result<sa::table<sa::node_record>>& nodes) {
      for (std::size_t index = 0; nodes && index < nodes->size(); ++index) {
        const sa::node_record node = (*nodes)[index];
        by_lid_[node.lid] = by_guid_[node.port_guid] = names_.name_of(node.node_guid, node.description.view());
      }
      then();
    });
  }

  [[nodiscard]] cell subject_of(const sa::notice& news) const {
    const auto name_in = [](const auto& names, auto key) { return names.contains(key) ? names.at(key) : cell{}; };
    if (!news.subject_gid) return name_in(by_lid_, news.subject_lid.value_or(news.issuer_lid));
    return is_multicast(*news.subject_gid) ? cell{} : name_in(by_guid_, news.subject_gid->guid);
  }

private:
  node_names names_;
  sa::client sa_;
  std::map<guid, std::string> by_guid_;
  std::map<lid, std::string> by_lid_;
};

template <class Value>
cell shown_if(const std::optional<Value>& value) {
  return value ? shown(*value) : cell{};
}

void print(const sa::notice& news, const cell& description, bool json) {
  constexpr auto columns = json_columns("time", "trap", "name", "generic", "type", "producer", "issuer_lid",
                                        "issuer_gid", "gid", "lid", "port", "details", "description");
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
                                shown_if(news.subject_lid), shown_if(news.subject_port), details, description});
  } else {
    std::string subject = news.subject_gid ? to_string(*news.subject_gid)
                                           : "LID " + to_string(news.subject_lid.value_or(news.issuer_lid));
    if (news.subject_port) subject += fmt::format(" port {}", *news.subject_port);
    if (const auto* known = std::get_if<std::string>(&description))
      subject += fmt::format("  \"{}\"", base::printable(*known));
    fmt::print("{}  {:>5}  {:<20}  {}\n", time, raw(news.trap), name, subject);
  }
  finish_output();
}

void follow(sa::subscription& traps, port_directory& known, const events_arguments& given, std::uint64_t left,
            event_loop& loop) {
  if (left == 0) return loop.stop();
  traps.async_next([&, left](const result<sa::notice>& news) {
    if (!news) return news.error().code() == errc::unbound ? void() : loop.fail(news.error());
    const auto go_on = [&, left, news = *news] {
      print(news, known.subject_of(news), given.json);
      follow(traps, known, given, left - 1, loop);
    };
    if (news->trap != sa::trap::port_in_service || !news->subject_gid) return go_on();
    known.learn({.port_guid = news->subject_gid->guid}, go_on);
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
  port_directory known{ports, given};
  result<sa::subscription> opened = sa::subscription::open(ports, options);
  if (!opened && opened.error().code() == errc::in_use) {
    options.private_qp = true;
    if (auto own = sa::subscription::open(ports, options)) opened = std::move(own);
  }
  sa::subscription traps = std::move(opened).value();
  bool ending = false;
  traps.async_subscribed([&](const result<void>& agreed) {
    if (!agreed) return agreed.error().code() == errc::unbound ? void() : loop.fail(agreed.error());
    known.learn({}, [&] {
      if (ending) return;
      say("subscribed");
      follow(traps, known, given, given.count, loop);
    });
  });
  loop.run();
  ending = true;

  // With no SM to answer, this would wait for every retry.
  bind_handle clock = ports.bind({.watch_only = true}).value();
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
  add_node_name_map(own, given.names);
  add_sm_key(own, given.sm_key);
  add_port_options(own, given.port);
}

}  // namespace madbind::tools
