#include "transport/base/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <string_view>

#include "transport/base/text.hpp"

namespace madbind::base {
namespace {

struct named_limit {
  std::string_view name;
  std::size_t limits::* field;
  std::size_t least;
  std::size_t most;
};

constexpr std::size_t huge = std::size_t{1} << 40;

constexpr std::array<named_limit, 18> all_limits{{
    {"pending_requests", &limits::pending_requests, 1, std::size_t{1} << 30},
    {"smp_window", &limits::smp_window, 1, huge},
    {"port_smp_window", &limits::port_smp_window, 1, huge},
    {"gmp_window", &limits::gmp_window, 1, huge},
    {"reply_bytes", &limits::reply_bytes, 256, huge},
    {"outgoing_bytes", &limits::outgoing_bytes, 1, huge},
    {"outgoing_bytes_per_peer", &limits::outgoing_bytes_per_peer, 1, huge},
    {"unsolicited_bytes", &limits::unsolicited_bytes, 0, huge},
    {"unsolicited_transfers", &limits::unsolicited_transfers, 0, huge},
    {"unsolicited_bytes_per_peer", &limits::unsolicited_bytes_per_peer, 0, huge},
    {"unsolicited_transfers_per_peer", &limits::unsolicited_transfers_per_peer, 0, huge},
    {"receive_backlog", &limits::receive_backlog, 1, huge},
    {"rmpp_window", &limits::rmpp_window, 1, 256},
    {"capture_bytes", &limits::capture_bytes, 0, huge},
    {"topology_bytes", &limits::topology_bytes, 1, huge},
    {"topology_nodes", &limits::topology_nodes, 1, std::size_t{1} << 30},
    {"include_depth", &limits::include_depth, 0, 256},
    {"fabric_clients", &limits::fabric_clients, 1, huge},
}};

std::optional<std::size_t> parse_size(std::string_view text) noexcept {
  const std::size_t unit = text.empty() ? std::string_view::npos : std::string_view{"KMG"}.find(text.back());
  const std::size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  const auto count = parse_digits<std::size_t>(text.substr(0, text.size() - (shift == 0 ? 0 : 1)));
  if (!count || *count > SIZE_MAX >> shift) return std::nullopt;
  return *count << shift;
}

result<void> apply(std::string_view setting, limits& chosen) {
  const std::size_t equals = std::min(setting.find('='), setting.size());
  const auto* limit = std::ranges::find(all_limits, trim(setting.substr(0, equals)), &named_limit::name);
  if (limit == all_limits.end()) {
    std::string names;
    for (const named_limit& known : all_limits) names += fmt::format("{}{}", names.empty() ? "" : ", ", known.name);
    return error{errc::invalid_argument,
                 fmt::format("{}: {} names no limit; the limits are {}", limits_variable, quote(setting), names)};
  }
  const auto value = parse_size(trim(setting.substr(std::min(equals + 1, setting.size()))));
  if (!value) {
    return error{errc::invalid_argument, fmt::format("{}: {} needs a whole number, which may end in K, M or G",
                                                     limits_variable, quote(setting))};
  }
  chosen.*limit->field = *value;
  return {};
}

}  // namespace

std::string environment(const char* name) {
  const char* value = ::secure_getenv(name);
  return value == nullptr ? "" : value;
}

std::vector<adapter> simulated_adapters() {
  std::vector<adapter> adapters;
  std::istringstream lines{environment(adapters_variable)};
  for (adapter next; std::getline(lines, next.device, ' ') && std::getline(lines, next.node);) adapters.push_back(next);
  if (!adapters.empty()) return adapters;
  const std::string chosen = environment(node_variable);
  return {{chosen.empty() ? environment(ibsim_node_variable) : chosen, simulated_device()}};
}

std::string text_of(std::span<const adapter> adapters) {
  std::string lines;
  for (const adapter& next : adapters)
    lines += fmt::format("{}{} {}", lines.empty() ? "" : "\n", next.device, next.node);
  return lines;
}

bool is_device_name(std::string_view text) noexcept {
  const auto fits = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter == '-'; };
  return !text.empty() && text.size() < 20 && std::ranges::all_of(text, fits);
}

std::string simulated_device() {
  const std::string chosen = environment(device_variable);
  return chosen.empty() ? usual_device : chosen;
}

std::uint64_t id_of_fabric(std::string_view name) {
  // Each user has names of their own.
  return name.empty() ? 0 : std::hash<std::string>{}(fmt::format("{} {}", ::geteuid(), name));
}

result<limits> effective_limits(limits chosen) {
  const std::string settings = environment(limits_variable);
  for (std::string_view rest = settings; !rest.empty();) {
    const std::size_t end = std::min(rest.find(','), rest.size());
    if (const std::string_view setting = trim(rest.substr(0, end)); !setting.empty()) {
      if (const auto applied = apply(setting, chosen); !applied) return applied.error();
    }
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  for (const named_limit& limit : all_limits) {
    if (const std::size_t value = chosen.*limit.field; value < limit.least || value > limit.most) {
      return error{errc::invalid_argument, fmt::format("the limit {} is {}, but must be from {} to {}", limit.name,
                                                       value, limit.least, limit.most)};
    }
  }
  return chosen;
}

}  // namespace madbind::base
