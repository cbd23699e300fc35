#include "transport/ib/audit/naming.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include <madbind/inspect/checks.hpp>
#include <madbind/text.hpp>

#include "transport/base/text.hpp"
#include "transport/ib/audit/forwarding.hpp"

namespace madbind::inspect {
namespace {

/// Each by the number of its enumerator.
constexpr std::array<std::string_view, 12> finding_names{
    "unreachable", "routing_loop", "credit_loop",   "duplicate_lid", "duplicate_guid",  "inactive_link",
    "slow_link",   "unread",       "misconfigured", "no_master",     "several_masters", "no_sa"};
constexpr std::array<std::string_view, 7> change_names{"missing", "moved",    "degraded",    "inactive",
                                                       "added",   "replaced", "unidentified"};

std::string_view name_in(std::span<const std::string_view> names, auto value) noexcept {
  return raw(value) < names.size() ? names[raw(value)] : std::string_view{};
}

template <class Item, class Name>
std::string first_few(std::span<const Item> items, std::size_t most, Name name) {
  std::string text;
  for (const Item& next : items.first(std::min(items.size(), most))) text += (text.empty() ? "" : ", ") + name(next);
  return items.size() > most ? fmt::format("{} and {} more", text, items.size() - most) : text;
}

}  // namespace

std::string node_name(const snapshot& fabric, node_index index) {
  const snapshot::node& node = fabric.nodes.at(index);
  if (node.guid_is_invented) return fmt::format("\"{}\"", base::printable(node.description));
  return fmt::format("\"{}\" ({})", base::printable(node.description), madbind::to_string(node.guid));
}

std::optional<std::string_view> name_of_managed_switch(std::string_view description) noexcept {
  constexpr std::string_view mark = "MF0;";
  description = base::trim(description);
  if (!description.starts_with(mark)) return std::nullopt;
  return description.substr(0, description.rfind(':')).substr(mark.size());
}

bool has_factory_name(const snapshot::node& node) {
  constexpr std::array<std::string_view, 5> marks{"mellanox technologies", "connectx", "nvidia technologies", "qlogic ",
                                                  "infiniband hca"};
  const std::string name = base::in_lower_case(base::trim(node.description));
  return name.empty() || name.starts_with("localhost") || name.starts_with("(none)") ||
         std::ranges::any_of(marks, [&name](std::string_view mark) { return name.find(mark) != std::string::npos; });
}

adapter_name adapter_name_of(const snapshot::node& node) {
  return node.is_switch() || has_factory_name(node) ? adapter_name{} : split_adapter_name(node.description);
}

adapter_name split_adapter_name(std::string_view description) noexcept {
  const std::string_view whole = base::trim(description);
  const std::string_view server = whole.substr(0, whole.find(' '));
  return {server, base::trim(whole.substr(server.size()))};
}

std::string snapshot::name_of(port_ref place) const {
  return fmt::format("{} port {}", node_name(*this, place.node), place.number);
}

std::string listed(const snapshot& fabric, std::span<const port_ref> ports) {
  return first_few(ports, 4, [&fabric](port_ref next) { return fabric.name_of(next); });
}

std::string listed(std::span<const lid> lids) {
  const auto name = [](lid next) { return fmt::format(fmt::runtime(is_multicast(next) ? "{:#x}" : "{}"), raw(next)); };
  return (lids.size() == 1 ? "LID " : "LIDs ") + first_few(lids, 6, name);
}

std::string counted(std::uint64_t count, std::string_view thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

result<port_ref> snapshot::find(std::string_view text) const {
  const std::optional<lid> as_lid = parse_lid(text);
  const std::optional<guid> as_guid = parse_guid(text);
  std::vector<port_ref> found;
  const auto unless_found_try = [&](auto fits) {
    if (found.empty()) std::ranges::copy_if(end_ports_of(*this), std::back_inserter(found), fits);
  };
  unless_found_try([&](port_ref end) { return as_lid && at(end).owns(*as_lid); });
  unless_found_try([&](port_ref end) { return base::trim(nodes[end.node].description) == base::trim(text); });
  unless_found_try([&](port_ref end) { return name_of_managed_switch(nodes[end.node].description) == text; });
  unless_found_try([&](port_ref end) { return at(end).guid == as_guid; });
  unless_found_try([&](port_ref end) { return nodes[end.node].guid == as_guid; });
  if (found.size() == 1) return found.front();
  if (found.empty()) return error{errc::no_such_node, "no port has the LID, GUID or description " + base::quote(text)};
  return error{errc::no_such_node,
               fmt::format("{} fits {} ports: {}; give the GUID of one, such as {}", base::quote(text), found.size(),
                           listed(*this, found), madbind::to_string(at(found[0]).guid))};
}

std::string explain(const snapshot& fabric, const gap& missing) {
  const std::string cause = base::printable(missing.cause);
  switch (missing.what) {
    case gap::subject::neighbor:
    case gap::subject::duplicate_guid: return fmt::format("the node beyond {}: {}", fabric.name_of(missing.at), cause);
    case gap::subject::routes: return fmt::format("the routes of {}: {}", node_name(fabric, missing.at.node), cause);
    case gap::subject::tables: return fmt::format("the tables of {}: {}", fabric.name_of(missing.at), cause);
    case gap::subject::service_levels: return "the service levels of paths, from the SA: " + cause;
    case gap::subject::sa: return "from the SA: " + cause;
    case gap::subject::port: break;
  }
  return fmt::format("{}: {}", fabric.name_of(missing.at), cause);
}

std::string_view to_string(finding_kind kind) noexcept { return name_in(finding_names, kind); }

std::optional<finding_kind> parse_finding_kind(std::string_view name) noexcept {
  const auto* found = std::ranges::find(finding_names, name);
  return found == finding_names.end() ? std::nullopt
                                      : std::optional{static_cast<finding_kind>(found - finding_names.begin())};
}

std::string_view to_string(aspect side) noexcept { return name_in(aspect_names, side); }

std::string_view to_string(difference::change kind) noexcept { return name_in(change_names, kind); }

}  // namespace madbind::inspect
