#include "tools/cli/key_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <stdexcept>
#include <utility>

#include <madbind/text.hpp>

#include "tools/cli/output.hpp"
#include "transport/base/text_file.hpp"

namespace madbind::tools {
namespace {

// For a port that is not expected, each key has to be tried, at a timeout each.
constexpr std::size_t most_keys = 16;

/// As in "0x0002c90300000010:7".
std::optional<cable_end> port_in(std::string_view word) {
  const std::size_t colon = word.rfind(':');
  const std::optional<guid> port = parse_guid(word.substr(0, colon));
  const auto number = base::parse_digits<std::uint8_t>(word.substr(colon + 1));
  return port && number ? std::optional{std::pair{*port, *number}} : std::nullopt;
}

}  // namespace

std::map<cable_end, cable_end> neighbors_in(const std::string& path) {
  std::map<cable_end, cable_end> neighbors;
  base::read_lines_of(path, [&neighbors](const base::line_cursor& line) {
    const std::vector<std::string_view> words = line.words();
    if (words.empty()) return;
    const auto near = port_in(words.front());
    const auto far = port_in(words.back());
    if (words.size() != 2 || !near || !far)
      base::reject(line.where(), "expected GUID:PORT twice, as in OpenSM's neighbors");
    neighbors[*near] = *far;
  });
  return neighbors;
}

void take_m_keys(const std::string& guid2mkey, inspect::walk_options& into) {
  std::map<std::uint64_t, std::size_t> uses;
  base::read_lines_of(guid2mkey, [&](const base::line_cursor& line) {
    const std::vector<std::string_view> words = line.words();
    if (words.empty()) return;
    const std::optional<guid> port = parse_guid(words[0]);
    const auto key = words.size() == 2 ? base::parse_number<std::uint64_t>(words[1]) : std::nullopt;
    if (!port || !key) base::reject(line.where(), "expected a port's GUID and its M_Key, as in OpenSM's guid2mkey");
    ++uses[*key];
    if (*key != 0) into.port_m_keys[*port] = *key;
  });
  if (uses.empty()) throw std::runtime_error{guid2mkey + " has no M_Key in it"};
  if (uses.size() > 1) uses.erase(0);  // A port without a key takes any.
  const std::filesystem::path neighbors = std::filesystem::path{guid2mkey}.replace_filename("neighbors");
  if (std::error_code ignored; uses.size() > 1 && is_regular_file(neighbors, ignored)) {
    for (const auto& [near, far] : neighbors_in(neighbors)) into.neighbors[near] = far.first;
  }

  std::vector<std::uint64_t>& keys = into.m_keys;
  for (const auto& [key, count] : uses) keys.push_back(key);
  std::ranges::sort(keys, std::greater{}, [&uses](std::uint64_t key) { return std::pair{uses[key], key}; });
  if (keys.size() <= most_keys) return;
  keys.resize(most_keys);
  if (into.neighbors.empty()) {
    return say(fmt::format("{} has {} keys and OpenSM's neighbors is not beside it, so only the {} commonest are tried",
                           guid2mkey, uses.size(), most_keys));
  }
  // Another port's own key would only make a neighbor report us to the SM.
  std::erase_if(keys, [&uses](std::uint64_t key) { return uses[key] == 1; });
}

std::uint64_t sa_key_in(const std::string& path) {
  std::optional<std::uint64_t> key;
  base::read_lines_of(path, [&key](const base::line_cursor& line) {
    const std::vector<std::string_view> words = line.words();
    const bool is_setting = words.size() == 2 && base::same_word(words[0], "sa_key");
    if (!is_setting && (words.size() != 1 || !line.at_digit())) return;
    key = base::parse_number<std::uint64_t>(words.back());
    if (!key) base::reject(line.where(), "expected a key of up to 64 bits, decimal or hexadecimal after 0x");
  });
  if (!key) throw std::runtime_error{path + " has neither a key by itself nor a line sa_key; OpenSM's default is 1"};
  return *key;
}

}  // namespace madbind::tools
