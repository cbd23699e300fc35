#include "tools/cli/common_options.hpp"

#include <array>
#include <charconv>
#include <chrono>
#include <sstream>

#include <madbind/text.hpp>

#include "tools/cli/output.hpp"
#include "transport/base/environment.hpp"

namespace madbind::tools {

void add_port_options(command& to, port_arguments& into) {
  const std::string group = "Port";
  const auto take_transports = [&into](const std::string& text) {
    into.vendor.transport = text;
    std::istringstream names{text + ','};
    for (std::string name; text != "auto" && std::getline(names, name, ',');) {
      if (name != "umad" && name != "verbs" && name != "sim") return false;
    }
    return true;
  };
  const auto take_port = [&into](const std::string& text) {
    into.vendor.port_number = base::parse_digits<std::uint8_t>(text);
    if (!into.vendor.port_number) into.vendor.port = parse_guid(text).value_or(guid{});
    return into.vendor.port_number || into.vendor.port != guid{};
  };
  const auto take_timeout = [&into](const std::string& text) {
    into.requests.timeout = std::chrono::milliseconds{base::parse_number<unsigned>(text).value_or(0)};
    return into.requests.timeout > duration{};
  };
  to.checked("--transport", "NAME", "auto (the default), umad, verbs or sim; or several in order, as in verbs,umad",
             "auto, umad, verbs or sim", take_transports)
      .group(group);
  to.flag("--kernel-rmpp", "With umad, leave RMPP to the kernel", into.vendor.kernel_rmpp).group(group);
  to.text("--device", "NAME", "The local device", into.vendor.device).group(group);
  to.checked("--port", "PORT", "The local port's number or GUID", "a port number or a GUID", take_port).group(group);
  to.checked("--timeout", "MS", "The wait for a reply; it doubles with each retry",
             "a whole number from 1 to 4294967295", take_timeout)
      .group(group);
  to.number<unsigned>("--retries", "N", "How often a request is repeated", into.requests.retries).group(group);
  to.text("--capture", "FILE", "Write this command's packets to a pcap file", into.vendor.capture).group(group);
  to.flag("--stats", "At the end, report the retries, timeouts, drops and latencies on stderr", into.stats)
      .group(group);
  into.vendor.log = [](log_level level, std::string_view text) {
    if (level == log_level::error) say_failure(text);
  };
}

local_ports::local_ports(const port_arguments& given, const executor_type& executor)
    : vendor{open(executor, given.vendor).value()}, stats_{given.stats} {}

local_ports::~local_ports() {
  if (stats_) say(to_string(counters()));
}

option add_sm_key(command& to, std::uint64_t& into) {
  return to.number<std::uint64_t>("--sm-key", "KEY", "Makes the SA trust us. OpenSM's default is 1", into);
}

std::optional<duration> parse_time(std::string_view text, duration usual_unit) {
  const std::array<std::pair<std::string_view, double>, 5> units{
      {{"", usual_unit.count()}, {"ms", 1e6}, {"us", 1e3}, {"ns", 1}, {"s", 1e9}}};
  double count = -1;
  const char* end = std::to_address(text.end());
  const char* stop = std::from_chars(std::to_address(text.begin()), end, count).ptr;
  for (const auto& [unit, nanoseconds] : units) {
    if (unit == std::string_view{stop, end} && count >= 0 && count * nanoseconds <= 3600e9) {
      return std::chrono::round<duration>(std::chrono::duration<double, std::nano>{count * nanoseconds});
    }
  }
  return std::nullopt;
}

option add_time(command& to, const std::string& name, const std::string& help, duration& into) {
  return to.checked(name, name.starts_with('-') ? "TIME" : "", help,
                    "a time of up to an hour in s, ms, us or ns, such as 5ms", [&into](const std::string& text) {
                      into = parse_time(text, std::chrono::milliseconds{1}).value_or(duration{-1});
                      return into >= duration{};
                    });
}

void say_warnings(log_level level, std::string_view text) {
  if (level == log_level::warning) say(text);
  if (level == log_level::error) say_failure(text);
}

option add_tables(command& to, std::vector<std::string>& into) {
  return to.texts(
      "--tables", "FILE",
      "Forwarding tables for that file, from ibroute, dump_fts, OpenSM or ibdiagnet; may be repeated, or name a folder",
      into);
}

option add_attach(command& to, std::string& into) {
  return to.text("--attach", "NAME", "The fabric of madbind sim --name. Default: that of the enclosing run", into);
}

sim::fabric running_fabric(const std::string& attach) {
  if (attach.empty() && base::environment(base::fabric_variable).empty()) {
    throw std::runtime_error{
        "there is no simulated fabric here; name one with --attach, or run this inside `madbind run --`"};
  }
  return sim::fabric::connect(attach).value();
}

}  // namespace madbind::tools
