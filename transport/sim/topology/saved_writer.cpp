#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "transport/sim/topology/saved_format.hpp"

namespace madbind::sim {
namespace {

using inspect::snapshot;

constexpr std::size_t routes_per_line = 32;

/// In ASCII, so that no change of the file's encoding can touch it.
std::string as_word(std::string_view text) {
  std::string word = "\"";
  for (const char letter : text) {
    const bool plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    word += plain ? std::string{letter} : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
  }
  return word + '"';
}

class saved_writer {
public:
  explicit saved_writer(const snapshot& fabric) : fabric_{fabric} {}

  std::string write() && {
    line("{} {}", saved::magic, saved::version);
    line("depth {}", saved::depths.at(raw(fabric_.depth)));
    for (const inspect::aspect side : fabric_.lacks) line("lacks {}", to_string(side));
    if (fabric_.is_unmanaged) line("unmanaged");
    if (!fabric_.sa_failure.empty()) line("no_sa {}", as_word(fabric_.sa_failure));
    for (const snapshot::node& node : fabric_.nodes) write_node(node);
    text_ += '\n';
    if (fabric_.vantage.node != inspect::no_node) line("vantage {}", place(fabric_.vantage));
    for (const snapshot::member& next : fabric_.members)
      line("member {} {:#x}{}", place(next.port), raw(next.group), next.receives ? "" : " send_only");
    for (const snapshot::path& next : fabric_.paths)
      line("path {} {} {} {}", place(next.from), raw(next.to), next.mtu, next.megabits);
    for (const inspect::gap& missing : fabric_.gaps)
      line("unread {} {} {}", place(missing.at), saved::subjects.at(raw(missing.what)), as_word(missing.cause));
    line("end {:#010x}", sum_.value());
    return std::move(text_);
  }

private:
  template <class... Values>
  void line(fmt::format_string<Values...> form, Values&&... values) {
    const std::size_t start = text_.size();
    fmt::format_to(std::back_inserter(text_), form, std::forward<Values>(values)...);
    sum_.add({std::string_view{text_}.substr(start), {}});
    text_ += '\n';
  }

  [[nodiscard]] std::string place(inspect::port_ref port) const {
    return fmt::format("{:#018x} {}", raw(fabric_.nodes.at(port.node).guid), port.number);
  }

  void write_node(const snapshot::node& node) {
    text_ += '\n';
    std::string more = node.enhanced_port0 ? " enhanced" : "";
    if (node.multicast_top != lid{0}) more += fmt::format(" multicast_top {:#x}", raw(node.multicast_top));
    if (node.routes_adaptively) more += " adaptive";
    if (node.guid_is_invented) more += " invented";
    line("{} {:#018x} {} system {:#018x} vendor {:#x} device {:#x}{}", ib::node_type_names.at(raw(node.type)),
         raw(node.guid), as_word(node.description), raw(node.system_guid), node.vendor_id, node.device_id, more);
    for (std::size_t number = node.is_switch() ? 0 : 1; number < node.ports.size(); ++number)
      write_port(number, node.ports[number]);
    for (std::size_t first = 0; first < node.routes.size(); first += routes_per_line) {
      const auto exits = std::span{node.routes}.subspan(first, std::min(routes_per_line, node.routes.size() - first));
      line("  routes {} {}", first, fmt::join(exits, " "));
    }
    for (const auto& [group, exits] : node.groups) {
      if (!exits.empty()) line("  group {:#x} {}", raw(group), fmt::join(exits, " "));
    }
  }

  void write_port(std::size_t number, const snapshot::port& end) {
    std::string fields;
    if (end.linked()) fields += " peer " + place(end.peer);
    if (end.rate) fields += " rate " + to_string(*end.rate);
    if (end.best_rate) fields += " best " + to_string(*end.best_rate);
    if (end.enabled_rate) fields += " enabled " + to_string(*end.enabled_rate);
    if (end.mtu != 0) fields += fmt::format(" mtu {}", end.mtu);
    if (end.data_lanes != 0) fields += fmt::format(" vls {}", end.data_lanes);
    if (end.guid != guid{}) fields += fmt::format(" guid {:#018x}", raw(end.guid));
    if (end.lid != lid{}) fields += fmt::format(" lid {}", raw(end.lid));
    if (end.lmc != 0) fields += fmt::format(" lmc {}", end.lmc);
    if (end.sm_lid != lid{}) fields += fmt::format(" sm_lid {}", raw(end.sm_lid));
    if (end.subnet_prefix != 0) fields += fmt::format(" prefix {:#x}", end.subnet_prefix);
    if (end.is_sm) fields += " is_sm";
    if (end.sm_state) fields += fmt::format(" sm_state {}", saved::sm_states.at(raw(*end.sm_state)));
    if (end.disabled) fields += " disabled";
    if (end.enforces_inbound) fields += " enforces_in";
    if (end.enforces_outbound) fields += " enforces_out";
    line("  port {} {}{}", number, ib::name_of(end.state), fields);
    write_tables(end);
  }

  void write_tables(const snapshot::port& end) {
    std::string words;
    for (const pkey key : end.pkeys) words += fmt::format(" {:#06x}", raw(key));
    if (!words.empty()) line("    pkeys{}", std::exchange(words, {}));
    for (const inspect::lane_map& lanes : end.lanes) words += fmt::format(" {:x}", fmt::join(lanes, ""));
    if (!words.empty()) line("    sl2vl{}", std::exchange(words, {}));
    for (unsigned level = 0; level < 16; ++level) {
      const auto uses = [level](std::uint16_t levels) { return (levels >> level & 1) != 0; };
      const std::vector<std::uint16_t>& all = end.service_levels;
      for (auto first = std::ranges::find_if(all, uses); first != all.end();) {
        const auto last = std::find_if_not(first, all.end(), uses);
        words += fmt::format(" {}", first - all.begin());
        if (last - first > 1) words += fmt::format("-{}", last - all.begin() - 1);
        first = std::find_if(last, all.end(), uses);
      }
      if (!words.empty()) line("    sl {}{}", level, std::exchange(words, {}));
    }
  }

  const snapshot& fabric_;
  std::string text_;
  saved::checksum sum_;
};

}  // namespace

std::string saved_text(const snapshot& fabric) { return saved_writer{fabric}.write(); }

}  // namespace madbind::sim
