// Lists of hosts as Slurm and MPI write them, in both directions.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

#include <madbind/inspect/traffic.hpp>
#include <madbind/text.hpp>

#include "transport/base/line_cursor.hpp"
#include "transport/ib/audit/forwarding.hpp"
#include "transport/ib/audit/naming.hpp"

namespace madbind::inspect {
namespace {

using host_table = std::unordered_map<std::string, std::vector<port_ref>>;

constexpr std::string_view decimal_digits = "0123456789";
/// More than a subnet has LIDs.
constexpr std::size_t most_names = 65536;

[[noreturn]] void refuse_range(std::string_view item, std::string_view cause) {
  throw failure{{errc::invalid_argument, fmt::format("{} is no range of hosts: {}", base::quote(item), cause)}};
}

/// At each of those letters that is not between brackets.
std::vector<std::string_view> split_outside_brackets(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  bool is_inside = false;
  std::size_t start = 0;
  for (std::size_t at = 0; at <= text.size(); ++at) {
    if (at < text.size() && (text[at] == '[' || text[at] == ']')) is_inside = text[at] == '[';
    if (at < text.size() && (is_inside || separators.find(text[at]) == base::absent)) continue;
    const std::string_view part = base::trim(text.substr(start, at - start));
    if (!part.empty()) parts.push_back(part);
    start = at + 1;
  }
  return parts;
}

/// What "01-03,7" stands for. The first number of a range gives the width of all.
std::vector<std::string> numbers_in(std::string_view ranges, std::string_view item) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split_outside_brackets(ranges, ",")) {
    const std::string_view first = base::trim(range.substr(0, range.find('-')));
    const auto low = base::parse_digits<std::uint32_t>(first);
    const auto high = base::parse_digits<std::uint32_t>(base::trim(range.substr(range.find('-') + 1)));
    if (!low || !high || *low > *high) refuse_range(item, "expected rising numbers, as in [01-16,20]");
    if (numbers.size() + (*high - *low) >= most_names) refuse_range(item, "it has more names than a subnet has LIDs");
    for (std::uint64_t next = *low; next <= *high; ++next) numbers.push_back(fmt::format("{:0{}}", next, first.size()));
  }
  if (numbers.empty()) refuse_range(item, "its brackets are empty");
  return numbers;
}

std::vector<std::string> expanded(std::string_view item) {
  std::vector<std::string> names{""};
  std::string_view rest = item;
  while (rest.find('[') != base::absent) {
    const std::size_t open = rest.find('[');
    const std::size_t close = rest.find(']', open);
    if (close == base::absent) refuse_range(item, "a bracket is not closed");
    const std::vector<std::string> numbers = numbers_in(rest.substr(open + 1, close - open - 1), item);
    if (names.size() * numbers.size() > most_names) refuse_range(item, "it has more names than a subnet has LIDs");
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers)
        longer.push_back(fmt::format("{}{}{}", name, rest.substr(0, open), number));
    }
    names = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  for (std::string& name : names) name += rest;
  return names;
}

/// A name, split at the last number of its first word.
struct numbered_name {
  bool is_guid;  ///< Those come last, or they would crowd out the names.
  std::string prefix;
  std::string suffix;
  std::optional<std::uint32_t> number;
  std::string digits;

  explicit numbered_name(std::string_view name) : is_guid{base::has_hex_prefix(name)}, prefix{name} {
    const std::size_t last = name.substr(0, name.find(' ')).find_last_of(decimal_digits);
    if (last == base::absent || is_guid) return;
    const std::size_t first = name.find_last_not_of(decimal_digits, last) + 1;
    number = base::parse_digits<std::uint32_t>(name.substr(first, last + 1 - first));
    if (!number) return;
    prefix = name.substr(0, first);
    digits = name.substr(first, last + 1 - first);
    suffix = name.substr(last + 1);
  }

  friend auto operator<=>(const numbered_name&, const numbered_name&) = default;
};

/// Names that differ only in their number.
struct name_family {
  const numbered_name* first;
  std::string ranges;

  [[nodiscard]] std::string text() const {
    const bool is_one = ranges == first->digits;
    return fmt::format("{}{}{}{}{}", first->prefix, is_one ? "" : "[", ranges, is_one ? "" : "]", first->suffix);
  }
};

/// `names` has the number of ports that each stands for.
std::string folded_list(const std::map<numbered_name, std::size_t>& names, std::size_t ports, std::size_t width) {
  std::string text;
  std::optional<name_family> open;
  for (auto next = names.begin(); next != names.end() && text.size() + (open ? open->text().size() : 0) < width;) {
    const numbered_name& start = next->first;
    const auto is_akin = [&start](const numbered_name& other) {
      return start.number && other.number &&
             std::tie(other.prefix, other.suffix) == std::tie(start.prefix, start.suffix);
    };
    const numbered_name* last = &start;
    for (ports -= next++->second; next != names.end() && is_akin(next->first); ports -= next++->second) {
      if (next->first.digits != fmt::format("{:0{}}", last->number.value_or(0) + 1, start.digits.size())) break;
      last = &next->first;
    }
    const std::string range = last == &start ? start.digits : start.digits + '-' + last->digits;
    if (open && is_akin(*open->first)) {
      open->ranges += ',' + range;
    } else {
      if (open) text += open->text() + ',';
      open = {&start, range};
    }
  }
  if (open) text += open->text();
  return ports == 0 ? text : fmt::format("{} and {} more", text, ports);
}

class host_finder {
public:
  explicit host_finder(const host_table& hosts) : hosts_{hosts} {}

  /// Blanks may be part of a description, stand between names, or come before the rest of a hostfile's line.
  void take_item(std::string_view item) {
    if (item.size() > 1 && item.starts_with('"') && item.ends_with('"')) item = item.substr(1, item.size() - 2);
    if (take(item)) return;
    std::vector<std::string_view> words = split_outside_brackets(item, " \t");
    const auto is_setting = [](std::string_view word) { return word.find('=') != base::absent || is_count(word); };
    if (words.size() > 1) words.erase(std::find_if(words.begin() + 1, words.end(), is_setting), words.end());
    const std::vector<std::string> whole = expanded(fmt::format("{}", fmt::join(words, " ")));
    if (words.size() < 2 || knows_any(whole) || (words.size() == 2 && !knows_any(expanded(words[1]))))
      return take_each(whole);
    for (const std::string_view word : words) take_each(expanded(word));
  }

  result<std::vector<port_ref>> finish() && {
    if (!unknown_.empty())
      return error{errc::no_such_node, "no host with a cable is called " + folded_list(unknown_, unknown_.size(), 200)};
    if (found_.empty()) return error{errc::invalid_argument, "the list of hosts is empty"};
    return std::vector<port_ref>{found_.begin(), found_.end()};
  }

private:
  static bool is_count(std::string_view word) { return base::parse_digits<std::uint16_t>(word).has_value(); }

  /// A scheduler may add the domain. After a colon, MPICH has a number of ranks, and others have the device.
  static std::string plain_form_of(std::string_view name) {
    const std::size_t server_end = std::min(name.find_first_of(": "), name.size());
    const std::string_view server = name.substr(0, std::min(name.find('.'), server_end));
    const std::string_view rest = name.substr(std::min(server_end + 1, name.size()));
    return rest.empty() || is_count(rest) ? std::string{server} : fmt::format("{} {}", server, rest);
  }

  [[nodiscard]] const std::vector<port_ref>* look_up(std::string_view name) const {
    const std::string spelt = base::in_lower_case(name);
    const std::optional<guid> as_guid = parse_guid(name);
    for (const std::string& key : {spelt, as_guid ? madbind::to_string(*as_guid) : spelt, plain_form_of(spelt)}) {
      if (const auto known = hosts_.find(key); known != hosts_.end()) return &known->second;
    }
    return nullptr;
  }

  [[nodiscard]] bool knows_any(const std::vector<std::string>& names) const {
    return std::ranges::any_of(names, [this](const std::string& name) { return look_up(name) != nullptr; });
  }

  bool take(std::string_view name) {
    const std::vector<port_ref>* ports = look_up(name);
    if (ports != nullptr) found_.insert(ports->begin(), ports->end());
    return ports != nullptr;
  }

  void take_each(const std::vector<std::string>& names) {
    constexpr std::size_t longest_shown = 80;
    for (const std::string& name : names) {
      if (take(name) || unknown_.size() == most_names) continue;
      unknown_.emplace(numbered_name{name.empty() ? "\"\"" : base::printable(name.substr(0, longest_shown))}, 1);
    }
  }

  const host_table& hosts_;
  std::set<port_ref> found_;
  std::map<numbered_name, std::size_t> unknown_;
};

}  // namespace

name_index::name_index(const snapshot& fabric) : fabric_{fabric} {
  for (const snapshot::node& node : fabric.nodes) {
    ++namesakes_[base::trim(node.description)];
    if (const auto short_name = name_of_managed_switch(node.description)) ++namesakes_[*short_name];
  }
  for (const port_ref end : end_ports_of(fabric)) {
    const snapshot::node& node = fabric.nodes[end.node];
    if (!is_host(node)) continue;
    const std::string_view server = adapter_name_of(node).server;
    const std::set<std::string> keys{base::in_lower_case(base::trim(node.description)), base::in_lower_case(server),
                                     base::in_lower_case(server.substr(0, server.find('.'))),
                                     madbind::to_string(node.guid), madbind::to_string(fabric.at(end).guid)};
    for (const std::string& key : keys) {
      if (!key.empty()) hosts_[key].push_back(end);
    }
  }
}

result<std::vector<port_ref>> name_index::hosts_in(std::string_view list) const try {
  host_finder finder{hosts_};
  base::for_each_line(list, {}, [&finder](const base::line_cursor& line) {
    for (const std::string_view item : split_outside_brackets(line.rest().substr(0, line.rest().find('#')), ",;"))
      finder.take_item(item);
  });
  return std::move(finder).finish();
} catch (const failure& refusal) {
  return error{refusal.code(), refusal.what()};
}

std::string name_index::list_of(std::span<const port_ref> ports, std::size_t width) const {
  const std::set<port_ref> chosen{ports.begin(), ports.end()};
  const auto has_all_of = [&](std::string_view name) {
    const auto known = hosts_.find(base::in_lower_case(name));
    return known != hosts_.end() && known->second.size() <= chosen.size() &&
           std::ranges::all_of(known->second, [&chosen](port_ref end) { return chosen.contains(end); });
  };
  std::map<numbered_name, std::size_t> names;
  for (const port_ref end : chosen) {
    const snapshot::node& node = fabric_.nodes.at(end.node);
    const std::string_view server = adapter_name_of(node).server;
    const std::string_view description = base::trim(node.description);
    std::string name = madbind::to_string(fabric_.end_port(end).guid);
    if (node.is_switch()) {
      name = name_of(end.node);
    } else if (has_all_of(server)) {
      name = base::printable(server);
    } else if (!server.empty() && has_all_of(description)) {
      name = base::printable(description);
    }
    ++names[numbered_name{name}];
  }
  return folded_list(names, chosen.size(), width);
}

std::string name_index::name_of(node_index node) const {
  const snapshot::node& named = fabric_.nodes.at(node);
  const std::string_view description = base::trim(named.description);
  const bool is_unique = !description.empty() && namesakes_.at(description) == 1;
  if (!is_unique && !named.guid_is_invented)
    return fmt::format("{} ({})", base::printable(description), madbind::to_string(named.guid));
  // The chips of a director switch share its name.
  const std::string_view short_name = name_of_managed_switch(description).value_or(description);
  return base::printable(namesakes_.at(short_name) == 1 ? short_name : description);
}

}  // namespace madbind::inspect
