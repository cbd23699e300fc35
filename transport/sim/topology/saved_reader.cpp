#include <fmt/format.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

#include "transport/ib/audit/naming.hpp"
#include "transport/ib/link_rate.hpp"
#include "transport/ib/routes.hpp"
#include "transport/sim/topology/saved_format.hpp"

namespace madbind::sim {
namespace {

using base::line_cursor;
using ib::last_unicast_lid;
using inspect::port_ref;
using inspect::snapshot;

template <class Enum>
std::optional<Enum> take_one_of(line_cursor& line, std::span<const std::string_view> names) {
  const auto found = std::ranges::find_if(names, [&line](std::string_view name) { return line.take_keyword(name); });
  return found == names.end() ? std::nullopt : std::optional{static_cast<Enum>(found - names.begin())};
}

template <class Enum>
Enum one_of(line_cursor& line, std::span<const std::string_view> names) {
  const std::optional<Enum> found = take_one_of<Enum>(line, names);
  if (!found) line.complain_of_token("a word such as " + std::string{names.back()});
  return *found;
}

std::string take_text(line_cursor& line) {
  const std::string_view token = line.token();
  if (token.size() < 2 || !token.starts_with('"') || !token.ends_with('"'))
    line.complain_of_token("a text in double quotes");
  std::string plain;
  for (std::string_view rest = token.substr(1, token.size() - 2); !rest.empty();) {
    const bool is_escape = rest.front() == '\\';
    const auto code = is_escape && rest.size() >= 4 && base::lower_case(rest[1]) == 'x'
                          ? base::parse_digits<std::uint8_t>(rest.substr(2, 2), 16)
                          : std::nullopt;
    if (is_escape && !code) line.complain_of_token("x and two hexadecimal digits after each backslash");
    plain += is_escape ? static_cast<char>(*code) : rest.front();
    rest.remove_prefix(is_escape ? 4 : 1);
  }
  line.take_token();
  return plain;
}

class saved_reader {
public:
  saved_reader(std::string_view name, const limits& bounds) : bounds_{bounds}, where_{name} {}

  void read(line_cursor line) {
    const line_cursor whole = line;
    where_ = line.where();
    line_end_ = std::to_address(line.whole().end());
    if (!line.has_token()) return;
    if (ended_) refuse("there is more after the line \"end\"");
    if (!std::exchange(begun_, true)) {
      read_version(line);
    } else if (line.take_keyword("end")) {
      read_end(line);
    } else {
      read_fact(line);
    }
    if (line.has_token()) line.complain_of_token("the end of the line");
    sum_.add(whole);
  }

  /// False if that is the line "end".
  [[nodiscard]] bool is_in_last_line_of(std::string_view whole) const noexcept {
    return !ended_ && where_.number != 0 && line_end_ == std::to_address(whole.end());
  }

  snapshot finish() {
    where_.number = 0;
    if (!ended_) refuse("it has no line \"end\"; is the file cut short?");
    if (fabric_.nodes.empty()) refuse("it has no nodes");
    for (const auto& [from, to] : cables_) fabric_.nodes[from.node].ports[from.number].peer = resolved(to);
    for (const auto& [from, to] : cables_) {
      const port_ref peer = fabric_.at(from).peer;
      if (from.number == 0 || peer == from || fabric_.at(peer).peer != from) {
        refuse(fmt::format("the cable at port {} of {:#018x} is not listed at its other end", from.number,
                           raw(fabric_.nodes[from.node].guid)));
      }
    }
    if (version_ == 1) note_what_format_1_lacks();
    return std::move(fabric_);
  }

private:
  using named_port = std::pair<guid, std::uint8_t>;

  /// What is wrong with the file as a whole has no line.
  [[noreturn]] void refuse(std::string_view cause) const {
    if (where_.number != 0) base::reject(where_, cause);
    throw failure{{errc::bad_file, fmt::format("{}: {}", base::printable(where_.file), cause)}};
  }

  static named_port take_port(line_cursor& line) {
    const guid node{line.number_token<std::uint64_t>("a node's GUID")};
    return {node, line.number_token<std::uint8_t>("a port number")};
  }

  [[nodiscard]] port_ref resolved(const named_port& port) const {
    const auto found = by_guid_.find(port.first);
    if (found == by_guid_.end() || port.second >= fabric_.nodes[found->second].ports.size() ||
        (port.second == 0 && !fabric_.nodes[found->second].is_switch()))
      refuse(fmt::format("there is no port {} of a node {:#018x}", port.second, raw(port.first)));
    return {found->second, port.second};
  }

  port_ref take_end_port(line_cursor& line) const {
    const port_ref port = resolved(take_port(line));
    if (port.number != 0 && fabric_.nodes[port.node].is_switch()) refuse("of a switch, only port 0 has a LID");
    return port;
  }

  static lid take_group(line_cursor& line) {
    return lid{line.number_token<std::uint16_t>("a multicast LID", raw(first_multicast_lid), raw(permissive_lid) - 1)};
  }

  void note_what_format_1_lacks() {
    using enum inspect::aspect;
    fabric_.lacks.insert({subnet_manager, sa, multicast_members, paths});
    if (fabric_.depth < inspect::depth::everything) fabric_.lacks.insert(partitions);
  }

  void read_version(line_cursor& line) {
    if (!line.take_keyword(saved::magic)) line.complain_of_token(saved::magic);
    version_ = line.number_token<unsigned>("the format's version", 1);
    if (version_ > saved::version) {
      refuse(fmt::format("the file has format {}, and this madbind reads up to format {}; use a newer madbind",
                         version_, saved::version));
    }
  }

  void read_end(line_cursor& line) {
    close_node();
    ended_ = true;
    if (!line.take_keyword("edited") && line.number_token<std::uint32_t>("a checksum") != sum_.value())
      refuse(
          "the checksum does not fit, so the file is damaged; is the file cut short? If you have changed it, make this "
          "line \"end edited\"");
  }

  void read_fact(line_cursor& line) {
    if (const auto type = take_one_of<node_type>(line, ib::node_type_names)) return read_node(line, *type);
    if (line.take_keyword("port")) return read_port(line);
    if (line.take_keyword("routes")) return read_routes(line);
    if (line.take_keyword("group")) return read_group(line);
    if (line.take_keyword("pkeys")) return read_pkeys(line);
    if (line.take_keyword("sl2vl")) return read_lanes(line);
    if (line.take_keyword("sl")) return read_level(line);
    if (line.take_keyword("depth")) {
      fabric_.depth = one_of<inspect::depth>(line, saved::depths);
    } else if (line.take_keyword("lacks")) {
      fabric_.lacks.insert(one_of<inspect::aspect>(line, inspect::aspect_names));
    } else if (line.take_keyword("unmanaged")) {
      fabric_.is_unmanaged = true;
    } else if (line.take_keyword("no_sa")) {
      fabric_.sa_failure = take_text(line);
    } else if (line.take_keyword("member")) {
      const port_ref port = take_end_port(line);
      fabric_.members.push_back({take_group(line), port, !line.take_keyword("send_only")});
    } else if (line.take_keyword("path")) {
      fabric_.paths.push_back({take_end_port(line), lid{line.number_token<std::uint16_t>("a LID", 1, last_unicast_lid)},
                               line.number_token<std::uint16_t>("an MTU", 0, 4096),
                               line.number_token<std::uint32_t>("a rate in Mb/s")});
    } else if (line.take_keyword("vantage")) {
      fabric_.vantage = resolved(take_port(line));
    } else if (line.take_keyword("unread")) {
      fabric_.gaps.push_back(
          {resolved(take_port(line)), one_of<inspect::gap::subject>(line, saved::subjects), take_text(line)});
    } else {
      line.complain_of_token("a word such as switch, port or routes");
    }
  }

  void read_node(line_cursor& line, node_type type) {
    close_node();
    if (fabric_.nodes.size() == bounds_.topology_nodes)
      refuse(fmt::format("more than {} nodes (the limit topology_nodes)", bounds_.topology_nodes));
    snapshot::node& made = fabric_.nodes.emplace_back();
    made.type = type;
    made.guid = guid{line.number_token<std::uint64_t>("a GUID", 1)};
    if (!by_guid_.emplace(made.guid, static_cast<inspect::node_index>(fabric_.nodes.size() - 1)).second)
      refuse("an earlier node has that GUID");
    made.description = take_text(line);
    if (!made.is_switch()) made.ports.emplace_back();
    while (line.has_token()) {
      if (line.take_keyword("system")) {
        made.system_guid = guid{line.number_token<std::uint64_t>("a GUID")};
      } else if (line.take_keyword("vendor")) {
        made.vendor_id = line.number_token<std::uint32_t>("a vendor ID", 0, 0xff'ffff);
      } else if (line.take_keyword("device")) {
        made.device_id = line.number_token<std::uint16_t>("a device ID");
      } else if (made.is_switch() && line.take_keyword("multicast_top")) {
        made.multicast_top = lid{line.number_token<std::uint16_t>("a LID")};
      } else if (made.is_switch() && line.take_keyword("enhanced")) {
        made.enhanced_port0 = true;
      } else if (made.is_switch() && line.take_keyword("adaptive")) {
        made.routes_adaptively = true;
      } else if (line.take_keyword("invented")) {
        made.guid_is_invented = true;
      } else {
        line.complain_of_token("a field of this kind of node");
      }
    }
  }

  /// What can be checked only when all of a node's ports are known.
  void close_node() const {
    if (fabric_.nodes.empty()) return;
    const snapshot::node& last = fabric_.nodes.back();
    if (last.ports.size() < 2) refuse("the node before this line has no port 1");
    for (const snapshot::port& end : last.ports) {
      if (end.lanes.size() > 1 && (!last.is_switch() || end.lanes.size() != last.ports.size()))
        refuse("the node before this line has an sl2vl with neither one table nor one for each port of a switch");
    }
  }

  snapshot::node& node() {
    if (fabric_.nodes.empty()) refuse("this belongs to no node");
    return fabric_.nodes.back();
  }
  snapshot::node& a_switch() {
    if (!node().is_switch() || node().ports.empty()) refuse("this belongs after the ports of a switch");
    return node();
  }
  snapshot::port& port() {
    if (node().ports.size() < (node().is_switch() ? 1U : 2U)) refuse("this belongs to no port");
    return node().ports.back();
  }

  void read_port(line_cursor& line) {
    const auto number = line.number_token<std::uint8_t>("a port number");
    if (number != node().ports.size()) refuse(fmt::format("expected port {} here", node().ports.size()));
    snapshot::port& made = node().ports.emplace_back();
    made.state = line.take_keyword("unknown") ? port_state{} : one_of<port_state>(line, ib::port_state_names);
    if (line.take_keyword("peer"))
      cables_.push_back({{static_cast<inspect::node_index>(fabric_.nodes.size() - 1), number}, take_port(line)});
    while (line.has_token()) {
      if (read_link_field(line, made)) continue;
      if ((node().is_switch() && number != 0) || !read_address_field(line, made))
        line.complain_of_token("a field of this port");
    }
  }

  static link_rate take_rate(line_cursor& line) {
    const std::optional<link_rate> rate = ib::parse_rate(line.token());
    if (!rate) line.complain_of_token("a rate such as 4xEDR");
    line.take_token();
    return *rate;
  }

  static bool read_link_field(line_cursor& line, snapshot::port& into) {
    if (line.take_keyword("rate")) {
      into.rate = take_rate(line);
    } else if (line.take_keyword("best")) {
      into.best_rate = take_rate(line);
    } else if (line.take_keyword("enabled")) {
      into.enabled_rate = take_rate(line);
    } else if (line.take_keyword("mtu")) {
      into.mtu = line.number_token<std::uint16_t>("an MTU", 256, 4096);
    } else if (line.take_keyword("vls")) {
      into.data_lanes = line.number_token<std::uint8_t>("a number of lanes", 1, 15);
    } else if (line.take_keyword("disabled")) {
      into.disabled = true;
    } else if (line.take_keyword("enforces_in")) {
      into.enforces_inbound = true;
    } else if (line.take_keyword("enforces_out")) {
      into.enforces_outbound = true;
    } else {
      return false;
    }
    return true;
  }

  static bool read_address_field(line_cursor& line, snapshot::port& into) {
    if (line.take_keyword("guid")) {
      into.guid = guid{line.number_token<std::uint64_t>("a GUID")};
    } else if (line.take_keyword("lid")) {
      into.lid = lid{line.number_token<std::uint16_t>("a LID")};
    } else if (line.take_keyword("lmc")) {
      into.lmc = line.number_token<std::uint8_t>("an LMC", 0, 7);
    } else if (line.take_keyword("sm_lid")) {
      into.sm_lid = lid{line.number_token<std::uint16_t>("a LID")};
    } else if (line.take_keyword("prefix")) {
      into.subnet_prefix = line.number_token<std::uint64_t>("a subnet prefix");
    } else if (line.take_keyword("is_sm")) {
      into.is_sm = true;
    } else if (line.take_keyword("sm_state")) {
      into.sm_state = one_of<smp::sm_state>(line, saved::sm_states);
    } else {
      return false;
    }
    return true;
  }

  void read_routes(line_cursor& line) {
    std::vector<std::uint8_t>& routes = a_switch().routes;
    if (line.number_token<std::uint16_t>("a LID") != routes.size())
      refuse(fmt::format("expected the routes from LID {} here", routes.size()));
    while (line.has_token() && routes.size() <= last_unicast_lid)
      routes.push_back(line.number_token<std::uint8_t>("a port number"));
  }

  void read_group(line_cursor& line) {
    snapshot::node& owner = a_switch();
    std::vector<std::uint8_t>& exits = owner.groups[take_group(line)];
    do {
      const auto exit = line.number_token<std::uint8_t>("a port", 0, static_cast<std::uint8_t>(owner.port_count()));
      const auto place = std::ranges::lower_bound(exits, exit);
      if (place == exits.end() || *place != exit) exits.insert(place, exit);
    } while (line.has_token());
  }

  void read_pkeys(line_cursor& line) {
    std::vector<pkey>& pkeys = port().pkeys;
    while (line.has_token() && pkeys.size() < UINT16_MAX)
      pkeys.push_back(pkey{line.number_token<std::uint16_t>("a P_Key")});
  }

  void read_lanes(line_cursor& line) {
    for (std::vector<inspect::lane_map>& tables = port().lanes; line.has_token(); line.take_token()) {
      const auto digits = base::parse_digits<std::uint64_t>(line.token(), 16);
      if (!digits || line.token().size() != 16) line.complain_of_token("16 hexadecimal digits");
      inspect::lane_map& lanes = tables.emplace_back();
      for (std::size_t level = 0; level < lanes.size(); ++level) lanes[level] = *digits >> (60 - (4 * level)) & 0xfU;
    }
  }

  void read_level(line_cursor& line) {
    std::vector<std::uint16_t>& levels = port().service_levels;
    const auto bit = static_cast<std::uint16_t>(1U << line.number_token<std::uint8_t>("a service level", 0, 15));
    for (std::size_t done = 0; line.has_token(); line.take_token()) {
      const std::string_view word = line.token();
      const auto first = base::parse_digits<std::uint16_t>(word.substr(0, word.find('-')));
      const auto last = base::parse_digits<std::uint16_t>(word.substr(word.find('-') + 1));
      if (!first || !last || *first < done || *last < *first || *last > last_unicast_lid)
        line.complain_of_token("LIDs in rising order, such as 7 or 9-20");
      done = *last + 1U;
      // A few bytes here can stand for many in memory.
      level_bytes_ += (done - std::min(done, levels.size())) * sizeof(bit);
      if (level_bytes_ > bounds_.topology_bytes) refuse("there are too many paths (the limit topology_bytes)");
      levels.resize(std::max(levels.size(), done));
      for (std::uint16_t& used : std::span{levels}.first(done).subspan(*first)) used |= bit;
    }
  }

  const limits& bounds_;
  base::source_line where_;
  snapshot fabric_;
  boost::unordered_flat_map<guid, inspect::node_index> by_guid_;
  std::vector<std::pair<port_ref, named_port>> cables_;
  saved::checksum sum_;
  std::size_t level_bytes_ = 0;
  const char* line_end_ = nullptr;
  unsigned version_ = 0;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace

bool is_saved_fabric(std::string_view text) {
  while (!(text = base::trim(text)).empty() && text.front() == '#')
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  return base::starts_with_word(text, saved::magic);
}

result<snapshot> parse_saved(std::string_view text, std::string_view name, const limits& bounds) {
  saved_reader reader{name, bounds};
  try {
    base::for_each_line(text, name, [&reader](const line_cursor& line) { reader.read(line); });
    return reader.finish();
  } catch (const failure& refusal) {
    return error{errc::bad_topology,
                 refusal.what() + std::string{reader.is_in_last_line_of(text) ? "; is the file cut short?" : ""}};
  }
}

}  // namespace madbind::sim
