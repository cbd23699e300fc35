#include "transport/sim/topology/partition_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <set>

#include <madbind/text.hpp>

#include "transport/base/line_cursor.hpp"
#include "transport/ib/audit/forwarding.hpp"

namespace madbind::sim {
namespace {

using inspect::membership;
using inspect::port_ref;

constexpr std::string_view opensm_blanks = " \t\n";

/// OpenSM reads each line into one buffer, and cuts it up there. In two places it then reads on past the end of the
/// line, into what earlier lines have left. So whether it takes a file can depend on those remains.
class opensm_buffer {
public:
  static constexpr std::size_t longest_line = 4094;

  void load(std::string_view line) { bytes_.at(line.copy(bytes_.data(), longest_line)) = '\0'; }

  /// Up to the next cut.
  [[nodiscard]] std::string_view text_at(std::size_t place) const {
    return place < bytes_.size() ? std::string_view{&bytes_.at(place)} : std::string_view{};
  }

  /// Ends that text at the first such letter, if it has one.
  bool cut(std::size_t place, char letter) {
    const std::size_t offset = text_at(place).find(letter);
    if (offset != base::absent) bytes_.at(place + offset) = '\0';
    return offset != base::absent;
  }

  [[nodiscard]] std::size_t after_blanks(std::size_t place) const {
    return place + std::min(text_at(place).find_first_not_of(opensm_blanks), text_at(place).size());
  }

  struct item {
    std::string name{};
    std::optional<std::string> value{};
    bool is_last = false;  ///< No comma follows.
  };

  /// The next NAME or NAME=VALUE of a list. `place` moves past its end.
  item take_item(std::size_t& place) {
    item made{.is_last = !cut(place, ',')};
    const bool has_value = cut(place, '=');
    made.name = take_trimmed(place);
    if (has_value) made.value = take_trimmed(place);
    return made;
  }

private:
  std::string take_trimmed(std::size_t& place) {
    const std::size_t start = after_blanks(place);
    const std::string_view text = text_at(start);
    const std::size_t kept = text.find_last_not_of(opensm_blanks) + 1;
    if (kept < text.size()) std::fill_n(&bytes_.at(start + kept), text.size() - kept, '\0');
    place = start + text.size() + 1;
    return std::string{text.substr(0, kept)};
  }

  std::array<char, longest_line + 2> bytes_{};
};

/// As in C: hexadecimal after 0x, and octal after 0.
std::optional<std::uint64_t> c_number(const std::string& text) {
  char* end = nullptr;
  const std::uint64_t value = std::strtoull(text.c_str(), &end, 0);
  return text.empty() || *end != '\0' ? std::nullopt : std::optional{value};
}

/// OpenSM takes any start of a keyword for it, even an empty one. With `both`, a port can do what a full member can.
std::optional<membership> membership_named(std::string_view word) {
  if (std::string_view{"full"}.starts_with(word) || std::string_view{"both"}.starts_with(word)) return membership::full;
  return std::string_view{"limited"}.starts_with(word) ? std::optional{membership::limited} : std::nullopt;
}

/// The master's port, or that of the SM which has set the fabric up and gone.
port_ref sm_port_of(const inspect::snapshot& fabric) {
  std::map<lid, std::size_t> followers;
  for (const port_ref end : end_ports_of(fabric)) {
    if (fabric.at(end).sm_state == smp::sm_state::master) return end;
    if (is_unicast(fabric.at(end).sm_lid)) ++followers[fabric.at(end).sm_lid];
  }
  const auto most = std::ranges::max_element(followers, {}, [](const auto& entry) { return entry.second; });
  return most == followers.end() ? port_ref{} : owners_of_lids(fabric)[raw(most->first)];
}

class partition_reader {
public:
  partition_reader(std::string_view file, const inspect::snapshot& fabric)
      : fabric_{fabric}, ends_{end_ports_of(fabric)}, sm_port_{sm_port_of(fabric)}, where_{file, 1} {
    for (const port_ref end : ends_) {
      by_port_guid_.emplace(fabric.at(end).guid, end);
      by_node_guid_.emplace(fabric.nodes[end.node].guid, end);
    }
    // Every port must be able to ask the SA, so this is there before the file is read.
    inspect::partition_plan::partition& common = plan_.partitions[inspect::base_of(default_pkey)];
    common.name = "Default";
    for (const port_ref end : ends_) common.members[end] = end == sm_port_ ? membership::full : membership::limited;
    if (sm_port_.node == inspect::no_node)
      plan_.warnings.emplace_back("no SM has set the fabric up, so SELF is no port");
  }

  inspect::partition_plan read(std::string_view bytes) && {
    if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) refuse("it is in UTF-16; save it as ASCII");
    while (!bytes.empty()) {
      line_ = bytes.substr(0, std::min(bytes.find('\n'), opensm_buffer::longest_line - 1) + 1);
      bytes.remove_prefix(line_.size());
      const bool is_cut = !line_.ends_with('\n') && !bytes.empty();
      is_long_ = is_long_ || is_cut;
      if (is_cut) warn("OpenSM cuts a line after 4,094 letters, even within a GUID; spread the members over lines");
      take_line();
      if (!is_cut) is_long_ = false;
      if (!is_cut && !bytes.empty()) ++where_.number;
    }
    if (line_of_header_ == 0) refuse("it defines no partition");
    plan_.absent.assign(absent_.begin(), absent_.end());
    std::erase_if(plan_.partitions, [](const auto& entry) { return entry.second.members.empty(); });
    return std::move(plan_);
  }

private:
  void take_line() {
    buffer_.load(line_);
    buffer_.cut(0, '#');
    is_past_end_ = false;
    const std::size_t line_end = buffer_.text_at(0).size();
    for (std::size_t place = buffer_.after_blanks(0); !buffer_.text_at(place).empty();
         place = buffer_.after_blanks(place)) {
      const bool is_closed = buffer_.cut(place, ';');
      // OpenSM steps over a semicolon that has nothing before it, and takes what follows as more of this definition.
      if (buffer_.text_at(place).empty()) ++place;
      if (open_ == nullptr) take_header(place);
      take_members(place);
      if (!is_closed) return;
      open_ = nullptr;
      is_past_end_ = place > line_end;
      if (is_past_end_) warn(std::string{past_the_end} + ", and whether it takes the file is luck");
    }
  }

  void take_header(std::size_t& place) {
    const std::string whole{base::trim(buffer_.text_at(place))};
    if (!buffer_.cut(place, ':'))
      refuse(fmt::format("expected NAME=P_KEY and a colon on one line, but found {}", base::quote(whole)));
    opensm_buffer::item head = buffer_.take_item(place);
    usual_ = membership::limited;
    for (bool is_last = head.is_last; !is_last;) {
      const opensm_buffer::item flag = buffer_.take_item(place);
      is_last = flag.is_last;
      take_flag(flag);
    }
    if (!head.value && base::line_cursor{head.name, {}}.at_digit()) head.value = std::exchange(head.name, {});
    const std::optional<std::uint64_t> number = head.value ? c_number(*head.value) : 0;
    if (!number) refuse(base::quote(head.value.value_or("")) + " is no P_Key");
    if (*number > UINT16_MAX) warn(fmt::format("OpenSM takes only the last 16 bits of the P_Key {:#x}", *number));
    open(head.name, inspect::base_of(static_cast<pkey>(*number)));
    line_of_header_ = where_.number;
  }

  /// Only `defmember` has a bearing on who is a member.
  void take_flag(const opensm_buffer::item& flag) {
    const auto is_meant = [&flag](std::string_view keyword) { return keyword.starts_with(flag.name); };
    constexpr std::array<std::string_view, 9> others{"mtu", "rate",      "scope", "Q_Key", "TClass",
                                                     "sl",  "FlowLabel", "ipoib", "indx0"};
    if (std::ranges::any_of(others, is_meant)) return;
    const std::optional<membership> how = flag.value ? membership_named(*flag.value) : std::nullopt;
    if (is_meant("defmember") && how) {
      usual_ = *how;
    } else {
      warn("OpenSM ignores the flag " + base::quote(flag.value ? flag.name + '=' + *flag.value : flag.name));
    }
  }

  /// With no P_Key, a name stands for the partition that has it, or else gets the lowest key that is free.
  void open(const std::string& name, pkey key) {
    constexpr std::size_t longest_name = 31;
    const bool is_chosen = key == pkey{0};
    if (is_chosen) {
      const auto namesake =
          std::ranges::find(plan_.partitions, name, [](const auto& entry) { return entry.second.name; });
      if (namesake != plan_.partitions.end()) return void(open_ = &namesake->second);
      while (last_chosen_ < raw(inspect::base_of(default_pkey)) &&
             (last_chosen_ == 0 || plan_.partitions.contains(pkey{last_chosen_})))
        ++last_chosen_;
      key = pkey{last_chosen_};
      if (plan_.partitions.contains(key)) refuse("no P_Key is left for it");
    }
    const std::string kept = name.empty() ? fmt::format("{:04x}", raw(key)) : name.substr(0, longest_name);
    const auto [place, is_new] = plan_.partitions.try_emplace(key, inspect::partition_plan::partition{kept, is_chosen});
    open_ = &place->second;
    if (!is_new && !name.empty() && kept != open_->name && !same_partition(key, default_pkey)) {
      warn(fmt::format("{} has the P_Key {} of {}, so OpenSM makes one partition of the two", base::quote(name),
                       inspect::pkey_text(key), base::quote(open_->name)));
    }
  }

  void take_members(std::size_t& place) {
    for (bool is_last = false; !is_last;) {
      const opensm_buffer::item member = buffer_.take_item(place);
      if (member.name == "mgid") return skip_group(member, place);
      take_member(member);
      is_last = member.is_last;
    }
  }

  /// What follows a multicast group on its line is taken for the group's flags.
  void skip_group(const opensm_buffer::item& group, std::size_t& place) {
    if (!group.value) base::reject(where_, "OpenSM crashes on mgid with no value");
    const std::optional<gid> address = parse_gid(*group.value);
    if (!address || !is_multicast(*address))
      return warn(fmt::format("OpenSM makes no group of {}, which is no multicast GID", base::quote(*group.value)));
    for (bool is_last = false; !is_last;) {
      const opensm_buffer::item flag = buffer_.take_item(place);
      is_last = flag.is_last;
      if (!group.is_last && (flag.name.starts_with("ALL") || flag.name == "SELF" || c_number(flag.name)))
        warn(fmt::format("OpenSM ignores {} after an mgid; give it a line of its own", base::quote(flag.name)));
    }
  }

  void take_member(const opensm_buffer::item& member) {
    if (std::string_view{"NONE"}.starts_with(member.name)) return;
    const std::optional<membership> named = member.value ? membership_named(*member.value) : usual_;
    const membership how = named.value_or(membership::limited);
    const std::vector<port_ref> ports = ports_named(member.name);
    if (!named) warn(fmt::format("OpenSM takes the membership {} for limited", base::quote(member.value.value_or(""))));
    for (const port_ref end : ports) open_->members[end] = how;
  }

  std::vector<port_ref> ports_named(const std::string& name) {
    const std::array<std::pair<std::string_view, std::optional<node_type>>, 5> keywords{
        {{"ALL", {}},
         {"ALL_CAS", node_type::channel_adapter},
         {"ALL_SWITCHES", node_type::switch_node},
         {"ALL_ROUTERS", node_type::router},
         {"SELF", {}}}};
    for (const auto& keyword : keywords) {
      if (!keyword.first.starts_with(name)) continue;
      if (keyword.first != name) warn(fmt::format("OpenSM takes {} for {}", base::quote(name), keyword.first));
      std::vector<port_ref> ports = ends_;
      std::erase_if(ports, [&](port_ref end) {
        return keyword.first == "SELF" ? end != sm_port_
                                       : keyword.second && fabric_.nodes[end.node].type != keyword.second;
      });
      return ports;
    }
    const guid wanted{c_number(name).value_or(0)};
    if (wanted == guid{}) {
      const bool is_header =
          line_.substr(0, line_.find('#')).find(':') != base::absent && line_of_header_ != where_.number;
      refuse(fmt::format("{} is no port GUID, nor a keyword such as ALL{}", base::quote(name),
                         is_header ? "; is the semicolon missing before it?" : ""));
    }
    if (const auto port = by_port_guid_.find(wanted); port != by_port_guid_.end()) return {port->second};
    if (const auto node = by_node_guid_.find(wanted); node != by_node_guid_.end()) {
      warn(fmt::format("OpenSM ignores {}, which is a node's GUID; that of {} is {}", name,
                       fabric_.name_of(node->second), to_string(fabric_.at(node->second).guid)));
    } else if (!base::has_hex_prefix(name)) {
      warn(fmt::format("no port has the GUID {}; without 0x, OpenSM does not take it for hexadecimal",
                       base::printable(name)));
    }
    absent_.insert(wanted);
    return {};
  }

  void warn(std::string_view text) {
    constexpr std::size_t most_warnings = 100;
    if (plan_.warnings.size() < most_warnings) plan_.warnings.push_back(base::located(where_, text));
  }

  /// Where the file has a fault that does not show in an editor, that is the cause to give.
  [[noreturn]] void refuse(std::string cause) const {
    if (is_past_end_) cause = past_the_end;
    if (is_long_) cause = "OpenSM cuts a line after 4,094 letters; spread the members over lines";
    const std::string_view code = line_.substr(0, line_.find('#'));
    if (code.find("\xc2\xa0") != base::absent) cause = "the line has a no-break space";
    if (code.starts_with("\xef\xbb\xbf")) cause = "the file starts with a byte order mark; save it as ASCII";
    if (code.find('\r') != base::absent)
      cause = "the line ends in a carriage return; save the file with Unix line endings";
    base::reject(where_, "OpenSM would reject this file, and let all ports talk: " + cause);
  }

  static constexpr std::string_view past_the_end =
      "OpenSM reads past the end of a line whose semicolon stands alone or follows an mgid; put it after the last "
      "member";

  const inspect::snapshot& fabric_;
  std::vector<port_ref> ends_;
  port_ref sm_port_;
  std::map<guid, port_ref> by_port_guid_;
  std::map<guid, port_ref> by_node_guid_;
  inspect::partition_plan plan_;

  opensm_buffer buffer_;
  base::source_line where_;
  std::string_view line_;
  bool is_long_ = false;
  bool is_past_end_ = false;
  std::uint32_t line_of_header_ = 0;
  std::set<guid> absent_;
  std::uint16_t last_chosen_ = 0;
  inspect::partition_plan::partition* open_ = nullptr;  ///< The definition that has had no semicolon yet.
  membership usual_ = membership::limited;
};

}  // namespace

inspect::partition_plan read_partition_file(std::string_view bytes, std::string_view file,
                                            const inspect::snapshot& fabric) {
  return partition_reader{file, fabric}.read(bytes);
}

}  // namespace madbind::sim
