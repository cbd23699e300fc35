#include "tools/launch/opensm_setup.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <utility>

#include <madbind/text.hpp>

#include "tools/cli/output.hpp"
#include "transport/base/output_file.hpp"
#include "transport/base/posix.hpp"
#include "transport/base/text.hpp"
#include "transport/base/text_file.hpp"

namespace madbind::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::uint16_t full_member = 0x8000;
constexpr std::uint16_t default_partition = 0x7fff;

// One argument may have several options, as in "-R updn -a roots". A value may have spaces, and ends at the next
// option.
std::vector<std::string> words_of_options(const std::vector<std::string>& sm_args) {
  const auto starts_option = [](std::string_view text) {
    const std::size_t letter = text.find_first_not_of('-');
    return (letter == 1 || letter == 2) && letter < text.size() &&
           std::isalpha(static_cast<unsigned char>(text[letter])) != 0;
  };
  std::vector<std::string> words;
  for (const std::string& argument : sm_args) {
    if (!starts_option(argument)) {
      words.push_back(argument);
      continue;
    }
    for (std::string_view rest = argument; !rest.empty();) {
      std::size_t end = rest.find(" -");
      while (end != std::string_view::npos && !starts_option(rest.substr(end + 1))) end = rest.find(" -", end + 1);
      const std::string_view option = base::trim(rest.substr(0, end));
      const std::size_t space = option.find(' ') < option.find('=') ? option.find(' ') : option.size();
      words.emplace_back(option.substr(0, space));
      if (space != option.size()) words.emplace_back(base::trim(option.substr(space)));
      rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
    }
  }
  return words;
}

/// Takes each use of an option out of `words`, and returns the last value. opensm's getopt lets a long name have one
/// dash, or be cut short, and lets a letter follow those that take no value, as in -oF.
std::optional<std::string> take_option(std::vector<std::string>& words, char letter, std::string_view long_name) {
  std::optional<std::string> value;
  for (std::size_t index = 0; index < words.size(); ++index) {
    const std::string word = words[index];
    if (!word.starts_with('-')) continue;
    const std::string_view name =
        std::string_view{word}.substr(0, word.find('=')).substr(word.starts_with("--") ? 2 : 1);
    const bool is_long = name == long_name || (name.size() >= 4 && long_name.starts_with(name));
    const std::size_t place = word.find_first_not_of("ABINQVWehorvxyz", 1);
    if (!is_long && (place == std::string::npos || word[place] != letter)) continue;
    const std::size_t value_start = is_long ? std::min(word.find('='), word.size() - 1) + 1 : place + 1;
    if (value_start == word.size() && index + 1 == words.size()) break;  // opensm will say that the value is missing.
    value = value_start == word.size() ? std::exchange(words[index + 1], "-") : word.substr(value_start);
    words[index] = word.substr(0, is_long ? 1 : place);
  }
  std::erase(words, "-");
  return value;
}

/// As opensm reads it: the last line for a key counts, and (null) is no value.
std::map<std::string, std::string> settings_in(const std::string& config) {
  std::map<std::string, std::string> settings;
  std::istringstream lines{config};
  for (std::string line; std::getline(lines, line);) {
    const std::string_view text = base::trim(std::string_view{line}.substr(0, line.find('#')));
    const std::size_t end = std::min(text.find_first_of(" \t"), text.size());
    std::string_view value = base::trim(text.substr(end));
    if (value.size() >= 2 && value.front() == value.back() && (value.front() == '"' || value.front() == '\''))
      value = value.substr(1, value.size() - 2);
    settings[std::string{text.substr(0, end)}] = value == "(null)" ? "" : value;
  }
  return settings;
}

std::string read_config(const std::optional<std::string>& path, const fs::path& folder) {
  // With no config of the user's, nothing of the machine's own OpenSM set-up is read.
  if (!path)
    return fmt::format("qos_policy_file {0}/qos-policy.conf\nprefix_routes_file {0}/prefix-routes.conf",
                       folder.native());
  constexpr std::size_t most_bytes = std::size_t{16} << 20;
  result<std::string> text = base::read_file(*path, most_bytes);
  if (text) return base::plain_text(std::move(*text));
  throw std::runtime_error{
      fmt::format("cannot read opensm's config {}: {}", base::quote(*path), text.error().message())};
}

/// The end ports that an SM has set up.
std::vector<const inspect::snapshot::port*> managed_ports(const inspect::snapshot& fabric) {
  std::vector<const inspect::snapshot::port*> ports;
  for (const inspect::snapshot::node& node : fabric.nodes) {
    const auto is_active = [](const inspect::snapshot::port& end) {
      return end.linked() && end.state == port_state::active;
    };
    if (node.is_switch() && std::ranges::any_of(node.ports, is_active)) ports.push_back(node.ports.data());
    for (const inspect::snapshot::port& end : node.ports) {
      if (!node.is_switch() && is_active(end)) ports.push_back(&end);
    }
  }
  return ports;
}

/// Writes `partition_file` unless every port is a full member of the default partition alone, and returns config lines.
std::string keep_settings_of(const inspect::snapshot& fabric, const fs::path& partition_file) {
  std::map<std::uint16_t, std::string> members;
  std::uint8_t lmc = 0;
  std::uint64_t prefix = 0;
  bool has_tenants = false;
  bool has_both = false;
  for (const inspect::snapshot::port* end : managed_ports(fabric)) {
    lmc = std::max(lmc, end->lmc);
    if (prefix == 0) prefix = end->subnet_prefix;
    std::set<std::uint16_t> keys;
    for (const pkey key : end->pkeys) {
      if ((raw(key) & default_partition) != 0) keys.insert(raw(key));
    }
    for (const std::uint16_t key : keys) {
      const bool is_both = keys.contains(key ^ full_member);
      const char* const kind = is_both ? "both" : (key & full_member) != 0 ? "full" : "limited";
      members[key & default_partition] += fmt::format("\n  {}={},", to_string(end->guid), kind);
      has_tenants = has_tenants || key != raw(default_pkey);
      has_both = has_both || is_both;
    }
  }
  if (has_tenants) {
    std::string text;
    // A saved fabric does not tell which partitions had an IPoIB group, and one without members does no harm.
    for (auto& [key, list] : members) {
      list.back() = ';';
      text += fmt::format("{}={:#06x},ipoib :{}\n", key == default_partition ? "Default" : fmt::format("p{:04x}", key),
                          key, list);
    }
    base::replace_file(partition_file, text).value();
  }
  const auto has_switch_lmc = [](const inspect::snapshot::node& node) {
    return node.is_switch() && node.ports[0].lmc != 0;
  };
  std::string lines = fmt::format("lmc {}\n", lmc);
  if (prefix != 0) lines += fmt::format("subnet_prefix {:#018x}\n", prefix);
  if (has_both) lines += "allow_both_pkeys TRUE\n";
  if (lmc != 0 && std::ranges::any_of(fabric.nodes, has_switch_lmc)) lines += "lmc_esp0 TRUE\n";
  return lines;
}

// opensm takes a partition file that it cannot find for none, and makes every port a full member of one partition.
std::string partition_file_for(const std::optional<std::string>& option, const std::string& setting,
                               const fs::path& own) {
  std::string named = option.value_or(setting);
  // `opensm -c` writes this into every config, whether or not there is such a file.
  const bool is_usual = !option && named.ends_with("/etc/opensm/partitions.conf");
  const bool can_read = ::access(named.c_str(), R_OK) == 0;
  if (!can_read && (is_usual || named.empty())) return own;
  if (can_read) return named;
  throw failure{base::errno_error("cannot read opensm's partition file " + base::quote(named))};
}

}  // namespace

opensm_setup set_up_opensm(const fs::path& folder, const std::vector<std::string>& sm_args,
                           const inspect::snapshot& fabric) {
  std::vector<std::string> given = words_of_options(sm_args);
  const std::string users_config = read_config(take_option(given, 'F', "config"), folder);
  std::map<std::string, std::string> settings = settings_in(users_config);
  opensm_setup made;
  made.log = take_option(given, 'f', "log_file").value_or("");
  made.partition_file = partition_file_for(take_option(given, 'P', "Pconfig"), settings["partition_config_file"],
                                           folder / "partitions.conf");
  const std::string engines = take_option(given, 'R', "routing_engine").value_or(settings["routing_engine"]);
  for (const std::string_view name : base::line_cursor{engines, {}}.words(", \t")) made.engines.emplace_back(name);
  // With no file to read, opensm routes with minhop and logs that as this engine's work.
  const auto has_file = [&](char letter, const char* option, const char* key) {
    std::vector<std::string> copy = given;
    return ::access(take_option(copy, letter, option).value_or(settings[key]).c_str(), R_OK) == 0;
  };
  made.has_route_files =
      has_file('U', "lfts_file", "lfts_file") || has_file('M', "lid_matrix_file", "lid_matrix_dump_file");
  // What has gone wrong shows only in the log's errors and its lines of information.
  const std::string log_flags = take_option(given, 'D', "D").value_or(settings["log_flags"]);
  const unsigned long flags = std::strtoul(log_flags.c_str(), nullptr, 0) | 0x03U;
  if (!settings["event_plugin_name"].empty())
    say("warning: the config's event plugins are left out, since they may write anywhere; --sm cannot keep them "
        "private");

  const std::string config = fmt::format(
      "{0}{2}\n"
      "dump_files_dir {1}\nevent_db_dump_file {1}/opensm_port_counters.log\nlog_max_size 0\n"
      "force_log_flush TRUE\nlog_flags {3:#x}\n"
      "per_module_logging_file {1}/per-module-logging.conf\nconsole off\ndaemon FALSE\nevent_plugin_name (null)\n",
      keep_settings_of(fabric, folder / "partitions.conf"), folder.native(), users_config, flags);
  base::replace_file(folder / "opensm.conf", config).value();

  made.options = {"-F", folder / "opensm.conf", "-P", made.partition_file};
  if (!engines.empty()) made.options.insert(made.options.end(), {"-R", engines});
  made.options.insert(made.options.end(), given.begin(), given.end());
  return made;
}

}  // namespace madbind::tools
