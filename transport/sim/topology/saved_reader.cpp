#include <fmt/format.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <utility>

#include "transport/base/link_rate.hpp"
#include "transport/base/text_file.hpp"
#include "transport/sim/topology/saved_format.hpp"
#include "transport/sim/topology/saved_words.hpp"

namespace madbind::sim {
namespace {

using base::reject_line;
using inspect::port_ref;
using inspect::snapshot;

constexpr std::uint16_t last_unicast_lid = 0xbfff;

class saved_reader {
public:
  explicit saved_reader(const limits& bounds) : bounds_{bounds} {}

  void read(std::string_view text) {
    line_end_ = std::to_address(text.end());
    saved::words line{text};
    if (line.at_end()) return;
    if (ended_) reject_line("there is more after the line \"end\"");
    if (!std::exchange(begun_, true)) {
      read_version(line);
    } else if (line.take("end")) {
      read_end(line);
    } else {
      read_fact(line);
    }
    line.expect_end();
    sum_.add(text);
  }

  /// And that is not the line "end".
  [[nodiscard]] bool is_in_last_line_of(std::string_view whole) const noexcept {
    return !ended_ && line_end_ == std::to_address(whole.end());
  }

  /// Throws as reject_line does.
  snapshot finish() && {
    if (!ended_) reject_line("it has no line \"end\"; is the file cut short?");
    if (fabric_.nodes.empty()) reject_line("it has no nodes");
    for (const auto& [from, to] : cables_) fabric_.nodes[from.node].ports[from.number].peer = resolved(to);
    for (const auto& [from, to] : cables_) {
      const port_ref peer = fabric_.at(from).peer;
      if (from.number == 0 || peer == from || fabric_.at(peer).peer != from) {
        reject_line(fmt::format("the cable at port {} of {:#018x} is not listed at its other end", from.number,
                                raw(fabric_.nodes[from.node].guid)));
      }
    }
    return std::move(fabric_);
  }

private:
  using named_port = std::pair<guid, std::uint8_t>;

  static named_port take_port(saved::words& line) {
    const guid node{line.number<std::uint64_t>("a node's GUID")};
    return {node, line.number<std::uint8_t>("a port number")};
  }

  [[nodiscard]] port_ref resolved(const named_port& port) const {
    const auto found = by_guid_.find(port.first);
    if (found == by_guid_.end() || port.second > fabric_.nodes[found->second].port_count() ||
        (port.second == 0 && !fabric_.nodes[found->second].is_switch()))
      reject_line(fmt::format("there is no port {} of a node {:#018x}", port.second, raw(port.first)));
    return {found->second, port.second};
  }

  static void read_version(saved::words& line) {
    if (!line.take(saved::magic)) line.complain(saved::magic);
    const auto version = line.number<unsigned>("the format's version", 1);
    if (version > saved::version) {
      reject_line(fmt::format("the file has format {}, and this madbind reads up to format {}; use a newer madbind",
                              version, saved::version));
    }
  }

  void read_end(saved::words& line) {
    close_node();
    ended_ = true;
    if (!line.take("edited") && line.number<std::uint32_t>("a checksum") != sum_.value())
      reject_line(
          "the checksum does not fit, so the file is damaged; if you have changed it, make this line \"end edited\"");
  }

  void read_fact(saved::words& line) {
    if (const auto type = line.take_one_of<node_type>(saved::node_types)) return read_node(line, *type);
    if (line.take("port")) return read_port(line);
    if (line.take("routes")) return read_routes(line);
    if (line.take("group")) return read_group(line);
    if (line.take("pkeys")) return read_pkeys(line);
    if (line.take("sl2vl")) return read_lanes(line);
    if (line.take("sl")) return read_level(line);
    if (line.take("depth")) {
      fabric_.depth = line.one_of<inspect::depth>(saved::depths);
    } else if (line.take("vantage")) {
      fabric_.vantage = resolved(take_port(line));
    } else if (line.take("unread")) {
      fabric_.gaps.push_back(
          {resolved(take_port(line)), line.one_of<inspect::gap::subject>(saved::subjects), line.text()});
    } else {
      line.complain("a word such as switch, port or routes");
    }
  }

  void read_node(saved::words& line, node_type type) {
    close_node();
    if (fabric_.nodes.size() == bounds_.topology_nodes)
      reject_line(fmt::format("more than {} nodes (the limit topology_nodes)", bounds_.topology_nodes));
    snapshot::node& made = fabric_.nodes.emplace_back();
    made.type = type;
    made.guid = guid{line.number<std::uint64_t>("a GUID", 1)};
    if (!by_guid_.emplace(made.guid, static_cast<inspect::node_index>(fabric_.nodes.size() - 1)).second)
      reject_line("an earlier node has that GUID");
    made.description = line.text();
    if (!made.is_switch()) made.ports.emplace_back();
    while (!line.at_end()) {
      if (line.take("system")) {
        made.system_guid = guid{line.number<std::uint64_t>("a GUID")};
      } else if (line.take("vendor")) {
        made.vendor_id = line.number<std::uint32_t>("a vendor ID", 0, 0xff'ffff);
      } else if (line.take("device")) {
        made.device_id = line.number<std::uint16_t>("a device ID");
      } else if (made.is_switch() && line.take("multicast_top")) {
        made.multicast_top = lid{line.number<std::uint16_t>("a LID")};
      } else if (made.is_switch() && line.take("enhanced")) {
        made.enhanced_port0 = true;
      } else {
        line.complain("a field of this kind of node");
      }
    }
  }

  /// What can be checked only when all of a node's ports are known.
  void close_node() const {
    if (fabric_.nodes.empty()) return;
    const snapshot::node& last = fabric_.nodes.back();
    if (last.ports.size() < 2) reject_line("the node before this line has no port 1");
    for (const snapshot::port& end : last.ports) {
      if (end.lanes.size() > 1 && (!last.is_switch() || end.lanes.size() != last.ports.size()))
        reject_line("the node before this line has an sl2vl with neither one table nor one for each port of a switch");
    }
  }

  snapshot::node& node() {
    if (fabric_.nodes.empty()) reject_line("this belongs to no node");
    return fabric_.nodes.back();
  }
  snapshot::node& a_switch() {
    if (!node().is_switch() || node().ports.empty()) reject_line("this belongs after the ports of a switch");
    return node();
  }
  snapshot::port& port() {
    if (node().ports.size() < (node().is_switch() ? 1U : 2U)) reject_line("this belongs to no port");
    return node().ports.back();
  }

  void read_port(saved::words& line) {
    const auto number = line.number<std::uint8_t>("a port number");
    if (number != node().ports.size()) reject_line(fmt::format("expected port {} here", node().ports.size()));
    snapshot::port& made = node().ports.emplace_back();
    made.state = line.one_of<port_state>(saved::states);
    if (line.take("peer"))
      cables_.push_back({{static_cast<inspect::node_index>(fabric_.nodes.size() - 1), number}, take_port(line)});
    while (!line.at_end()) {
      if (read_link_field(line, made)) continue;
      if ((node().is_switch() && number != 0) || !read_address_field(line, made)) line.complain("a field of this port");
    }
  }

  static link_rate take_rate(saved::words& line) {
    const std::optional<link_rate> rate = base::parse_rate(line.peek());
    if (!rate) line.complain("a rate such as 4xEDR");
    line.skip();
    return *rate;
  }

  static bool read_link_field(saved::words& line, snapshot::port& into) {
    if (line.take("rate")) {
      into.rate = take_rate(line);
    } else if (line.take("best")) {
      into.best_rate = take_rate(line);
    } else if (line.take("mtu")) {
      into.mtu = line.number<std::uint16_t>("an MTU", 256, 4096);
    } else if (line.take("vls")) {
      into.data_lanes = line.number<std::uint8_t>("a number of lanes", 1, 15);
    } else if (line.take("disabled")) {
      into.disabled = true;
    } else if (line.take("enforces_in")) {
      into.enforces_inbound = true;
    } else if (line.take("enforces_out")) {
      into.enforces_outbound = true;
    } else {
      return false;
    }
    return true;
  }

  static bool read_address_field(saved::words& line, snapshot::port& into) {
    if (line.take("guid")) {
      into.guid = guid{line.number<std::uint64_t>("a GUID")};
    } else if (line.take("lid")) {
      into.lid = lid{line.number<std::uint16_t>("a LID")};
    } else if (line.take("lmc")) {
      into.lmc = line.number<std::uint8_t>("an LMC", 0, 7);
    } else if (line.take("sm_lid")) {
      into.sm_lid = lid{line.number<std::uint16_t>("a LID")};
    } else if (line.take("prefix")) {
      into.subnet_prefix = line.number<std::uint64_t>("a subnet prefix");
    } else if (line.take("is_sm")) {
      into.is_sm = true;
    } else {
      return false;
    }
    return true;
  }

  void read_routes(saved::words& line) {
    std::vector<std::uint8_t>& routes = a_switch().routes;
    if (line.number<std::uint16_t>("a LID") != routes.size())
      reject_line(fmt::format("expected the routes from LID {} here", routes.size()));
    while (!line.at_end() && routes.size() <= last_unicast_lid)
      routes.push_back(line.number<std::uint8_t>("a port number"));
  }

  void read_group(saved::words& line) {
    snapshot::node& owner = a_switch();
    std::vector<std::uint8_t>& exits = owner.groups[lid{line.number<std::uint16_t>("a multicast LID", 0xc000, 0xfffe)}];
    do {
      const auto exit = line.number<std::uint8_t>("a port", 0, static_cast<std::uint8_t>(owner.port_count()));
      const auto place = std::ranges::lower_bound(exits, exit);
      if (place == exits.end() || *place != exit) exits.insert(place, exit);
    } while (!line.at_end());
  }

  void read_pkeys(saved::words& line) {
    std::vector<pkey>& pkeys = port().pkeys;
    while (!line.at_end() && pkeys.size() < UINT16_MAX) pkeys.push_back(pkey{line.number<std::uint16_t>("a P_Key")});
  }

  void read_lanes(saved::words& line) {
    for (std::vector<inspect::lane_map>& tables = port().lanes; !line.at_end(); line.skip()) {
      const auto digits = base::parse_digits<std::uint64_t>(line.peek(), 16);
      if (!digits || line.peek().size() != 16) line.complain("16 hexadecimal digits");
      inspect::lane_map& lanes = tables.emplace_back();
      for (std::size_t level = 0; level < lanes.size(); ++level) lanes[level] = *digits >> (60 - (4 * level)) & 0xfU;
    }
  }

  void read_level(saved::words& line) {
    std::vector<std::uint16_t>& levels = port().service_levels;
    const auto bit = static_cast<std::uint16_t>(1U << line.number<std::uint8_t>("a service level", 0, 15));
    for (std::size_t done = 0; !line.at_end(); line.skip()) {
      const std::string_view word = line.peek();
      const auto first = base::parse_digits<std::uint16_t>(word.substr(0, word.find('-')));
      const auto last = base::parse_digits<std::uint16_t>(word.substr(word.find('-') + 1));
      if (!first || !last || *first < done || *last < *first || *last > last_unicast_lid)
        line.complain("LIDs in rising order, such as 7 or 9-20");
      done = *last + 1U;
      // A few bytes here can stand for many in memory.
      level_bytes_ += (done - std::min(done, levels.size())) * sizeof(bit);
      if (level_bytes_ > bounds_.topology_bytes) reject_line("there are too many paths (the limit topology_bytes)");
      levels.resize(std::max(levels.size(), done));
      for (std::uint16_t& used : std::span{levels}.first(done).subspan(*first)) used |= bit;
    }
  }

  const limits& bounds_;
  snapshot fabric_;
  boost::unordered_flat_map<guid, inspect::node_index> by_guid_;
  std::vector<std::pair<port_ref, named_port>> cables_;
  saved::checksum sum_;
  std::size_t level_bytes_ = 0;
  const char* line_end_ = nullptr;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace

bool is_saved_fabric(std::string_view text) {
  while (!(text = base::trim(text)).empty() && text.front() == '#')
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  return saved::words{text.substr(0, saved::magic.size())}.take(saved::magic);
}

result<snapshot> parse_saved(std::string_view text, std::string_view name, const limits& bounds) {
  saved_reader reader{bounds};
  const result<void> read = base::read_lines(text, name, [&reader](std::string_view line) { reader.read(line); });
  if (!read) {
    const bool is_cut = reader.is_in_last_line_of(text);
    return error{errc::bad_topology, read.error().message() + (is_cut ? "; is the file cut short?" : "")};
  }
  try {
    return std::move(reader).finish();
  } catch (const failure& refusal) {
    return error{errc::bad_topology, fmt::format("{}: {}", base::printable(name), refusal.what())};
  }
}

}  // namespace madbind::sim
