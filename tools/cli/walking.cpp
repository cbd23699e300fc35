#include "tools/cli/walking.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include <madbind/inspect/walk.hpp>
#include <madbind/sim.hpp>

#include "tools/cli/node_names.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/record_text.hpp"
#include "transport/base/text_file.hpp"

namespace madbind::tools {
namespace {

// A neighbor's GUID is not known until it has answered, so each key has to be tried, at a timeout each.
constexpr std::size_t most_keys = 16;

/// From OpenSM's guid2mkey, the commonest first. No message quotes the file, since any word of it may be a key.
std::vector<std::uint64_t> keys_in(const std::string& path) {
  std::map<std::uint64_t, std::size_t> uses;
  const auto take = [&uses](const base::line_cursor& line) {
    const std::vector<std::string_view> words = line.words();
    if (words.empty()) return;
    const auto key =
        words.size() == 2 && parse_guid(words[0]) ? base::parse_number<std::uint64_t>(words[1]) : std::nullopt;
    if (!key) base::reject(line.where(), "expected a port's GUID and its M_Key, as in OpenSM's guid2mkey");
    ++uses[*key];
  };
  base::read_lines_of(path, take);
  if (uses.empty()) throw std::runtime_error{path + " has no M_Key in it"};
  if (uses.size() > 1) uses.erase(0);  // A port without a key takes any.
  std::vector<std::uint64_t> keys;
  keys.reserve(uses.size());
  for (const auto& [key, count] : uses) keys.push_back(key);
  std::ranges::sort(keys, std::greater{}, [&uses](std::uint64_t key) { return std::pair{uses[key], key}; });
  if (keys.size() > most_keys)
    say(fmt::format("{} has {} keys, and only the {} commonest are tried", path, keys.size(), most_keys));
  keys.resize(std::min(keys.size(), most_keys));
  return keys;
}

/// The copy of a saved fabric has no SA, so the simulator says which service levels were saved.
void add_saved_levels(inspect::snapshot& walked) {
  for (const inspect::snapshot::node& node : walked.nodes) {
    if (std::ranges::any_of(node.ports, &inspect::snapshot::port::is_sm)) return;
  }
  const result<sim::fabric> simulator = sim::fabric::connect();
  const result<inspect::snapshot> whole = simulator ? simulator->snapshot() : simulator.error();
  if (!whole) return;  // A finding that depends on them says that they are assumed.
  std::map<guid, const std::vector<std::uint16_t>*> levels;
  for (const inspect::snapshot::node& node : whole->nodes) {
    for (const inspect::snapshot::port& end : node.ports) {
      if (!end.service_levels.empty()) levels[end.guid] = &end.service_levels;
    }
  }
  for (inspect::snapshot::node& node : walked.nodes) {
    for (inspect::snapshot::port& end : node.ports) {
      if (const auto known = levels.find(end.guid); known != levels.end()) end.service_levels = *known->second;
    }
  }
}

}  // namespace

void add_walk_options(command& to, walk_arguments& into) {
  to.number<std::size_t>("--window", "N", "At most this many requests in flight", into.window, 1, 4096);
  const auto take_key = [&into](const std::string& text) {
    into.m_key = base::parse_number<std::uint64_t>(text);
    if (!into.m_key) throw usage_error{"--m-key takes a number of up to 64 bits, decimal or hexadecimal after 0x"};
    return true;
  };
  to.checked("--m-key", "KEY", "The M_Key that protects the fabric. Other users of this machine can see it", "",
             take_key);
  to.text("--m-key-file", "FILE", "Take the M_Keys from OpenSM's guid2mkey", into.m_key_file);
  add_port_options(to, into.port);
}

option add_saved(command& to, walk_arguments& into) {
  return to.text("--saved", "FILE", "Look at a file of madbind save, and send nothing", into.saved);
}

inspect::snapshot walk_fabric(const vendor& ports, const walk_arguments& given, inspect::depth how_deep) {
  const node_names names{given.names};
  inspect::walk_options options{.depth = how_deep, .requests = given.port.requests};
  if (given.window) options.window = *given.window;
  if (!given.m_key_file.empty()) options.m_keys = keys_in(given.m_key_file);
  if (given.m_key) {
    std::erase(options.m_keys, *given.m_key);
    options.m_keys.insert(options.m_keys.begin(), *given.m_key);
  }
  std::pair<std::size_t, std::size_t> progress;
  options.on_progress = [&progress](std::size_t nodes, std::size_t questions) { progress = {nodes, questions}; };

  std::optional<result<inspect::snapshot>> outcome;
  inspect::async_walk(ports, options, [&outcome](result<inspect::snapshot> ended) { outcome = std::move(ended); });
  bind_handle clock = ports.bind({.watch_only = true}).value();
  run_with_progress(
      clock, [&outcome] { return outcome.has_value(); },
      [&progress] { return fmt::format("{} nodes found, {} questions left", progress.first, progress.second); });
  inspect::snapshot found = std::move(*outcome).value();
  if (how_deep == inspect::depth::everything && ports.transport_name() == "sim") add_saved_levels(found);
  names.rename(found);
  return found;
}

inspect::snapshot walk_or_load(const walk_arguments& given, inspect::depth how_deep) {
  if (given.saved.empty()) return walk_fabric(local_ports{given.port}, given, how_deep);
  inspect::snapshot found = inspect::load(given.saved).value();
  std::ranges::for_each(found.warnings, say);
  node_names{given.names}.rename(found);
  return found;
}

bool say_gaps(const inspect::snapshot& fabric) {
  for (const inspect::gap& missing : fabric.gaps) say(explain(fabric, missing));
  return fabric.gaps.empty();
}

std::vector<cell> port_cells(const inspect::snapshot& fabric, inspect::port_ref port) {
  const inspect::snapshot::node& node = fabric.nodes[port.node];
  return {shown(node.guid), node.description, shown(port.number)};
}

}  // namespace madbind::tools
