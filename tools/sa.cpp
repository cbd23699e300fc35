#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <utility>

#include <madbind/text.hpp>
#include <madbind/vendor.hpp>
#include <madbind/wire/sa.hpp>

#include "tools/common_options.hpp"
#include "tools/output.hpp"
#include "tools/subcommands.hpp"

namespace madbind::tools {
namespace {

using namespace std::chrono_literals;

constexpr mad_status no_records{0x0300};
constexpr std::uint64_t path_by_dlid = 1U << 4;
constexpr std::uint64_t path_by_slid = 1U << 5;

struct sa_arguments {
  port_arguments port;
  bool json = false;
  std::optional<lid> source;
  std::optional<lid> destination;
};

std::string refusal_text(mad_status status) {
  constexpr std::array<std::string_view, 8> reasons{
      "it does not support it",     "it lacks the resources; ask for less",
      "the request is not valid",   "there are no records",
      "there are too many records", "a GID is not valid",
      "too few fields are given",   "the request is denied"};
  const unsigned code = raw(status) >> 8;
  return fmt::format("the SA refused the query: {} (status {:#06x})",
                     code < reasons.size() ? reasons[code] : "no known reason", raw(status));
}

/// The records of a reply, which lie a stride apart.
template <class Record>
class table {
public:
  explicit table(message reply) : reply_{std::move(reply)} {
    if (reply_.status() == no_records) return;
    if (reply_.status() != mad_status::ok) throw std::runtime_error{refusal_text(reply_.status())};
    if (!reply_.is_rmpp())
      throw std::runtime_error{"the SA answered with a single MAD rather than by RMPP, so the table may be cut short"};
    const std::size_t size = reply_.data().size();
    const std::size_t stride = reply_.headers<wire::sa_header>().attribute_offset * std::size_t{8};
    if (size == 0) return;
    // The last record need not be padded out to the stride.
    if (stride < sizeof(Record) || (size % stride != 0 && size % stride < sizeof(Record))) {
      throw std::runtime_error{
          fmt::format("the SA sent a broken table: {} bytes, with records {} bytes apart", size, stride)};
    }
    for (std::size_t offset = 0; offset < size; offset += stride) {
      records_.push_back(&wire::view<Record>(std::as_const(reply_).data().subspan(offset)));
    }
  }
  table(const table&) = delete;
  table& operator=(const table&) = delete;

  template <class Key, class Row>
  void print(bool json, std::span<const column> columns, Key sort_key, Row row_of) {
    std::ranges::sort(records_, {}, [&sort_key](const Record* record) { return std::pair{sort_key(*record), record}; });
    (json ? print_json_array : print_table)(columns, records_.size(),
                                            [&](std::size_t index) { return row_of(*records_[index]); });
  }

private:
  message reply_;
  std::vector<const Record*> records_;
};

message ask(const port_arguments& given, message query, duration usual_timeout) {
  vendor ports = vendor::open(given.vendor).value();
  bind_handle sa =
      ports.bind({.mgmt_class = mgmt_class::subnet_admin, .requests = {.timeout = usual_timeout, .retries = 4}})
          .value();
  const port_info& port = sa.port();
  if (port.state != port_state::active || !is_unicast(port.sm_lid)) {
    throw std::runtime_error{
        fmt::format("{} port {} {}", port.device, port.number,
                    port.state == port_state::down
                        ? "is down; check its cable, or choose another with --device and --port"
                        : "has not been brought up by a subnet manager; start one (madbind run has --sm)")};
  }
  return sa.request(port.sm_address(), std::move(query), given.requests).value();
}

std::uint64_t number(unsigned value) noexcept { return value; }
std::string guid_text(const wire::be64& value) { return to_string(guid{value.value()}); }
std::string gid_text(const wire::gid& value) { return to_string(gid{value.prefix, guid{value.guid.value()}}); }

std::string type_text(node_type type) {
  switch (type) {
    case node_type::channel_adapter: return "ca";
    case node_type::switch_node: return "switch";
    case node_type::router: return "router";
  }
  return "unknown";
}

/// 0 for a code that is not assigned.
double gigabits(unsigned rate_code) noexcept {
  constexpr std::array<double, 25> rates{0,   0,   2.5, 10,  30,  5,   20, 40, 60,  80,  120, 14,  56,
                                         112, 168, 25,  100, 200, 300, 28, 50, 400, 600, 800, 1200};
  return rate_code < rates.size() ? rates[rate_code] : 0;
}

int sa_nodes(const sa_arguments& given) {
  constexpr std::array<column, 11> columns{{{"lid", "LID"},
                                            {"type", "TYPE"},
                                            {"node_guid", "NODE GUID"},
                                            {"port", "PORT"},
                                            {"port_guid", "PORT GUID"},
                                            {"ports", "PORTS"},
                                            {"system_image_guid", ""},
                                            {"vendor_id", ""},
                                            {"device_id", ""},
                                            {"revision", ""},
                                            {"description", "DESCRIPTION"}}};
  table<wire::node_record> nodes{
      ask(given.port, {mgmt_class::subnet_admin, method::get_table, sa_attribute::node_record}, 1s)};
  nodes.print(
      given.json, columns, [](const wire::node_record& node) { return node.lid.value(); },
      [](const wire::node_record& node) -> std::vector<cell> {
        const wire::node_info& info = node.info;
        const auto& text = node.description.text;
        // A switch reports the port by which the SM first came in, but the record is that of its port 0.
        return {number(node.lid),
                type_text(info.type),
                guid_text(info.node_guid),
                number(info.type == node_type::switch_node ? 0 : info.local_port),
                guid_text(info.port_guid),
                number(info.port_count),
                guid_text(info.system_image_guid),
                number(info.vendor_id),
                number(info.device_id),
                number(info.revision),
                std::string{text.data(), ::strnlen(text.data(), text.size())}};
      });
  return 0;
}

int sa_paths(const sa_arguments& given) {
  constexpr std::array<column, 13> columns{{{"slid", "SLID"},
                                            {"dlid", "DLID"},
                                            {"sgid", "SGID"},
                                            {"dgid", "DGID"},
                                            {"pkey", "P_KEY"},
                                            {"sl", "SL"},
                                            {"mtu", "MTU"},
                                            {"rate_gbps", "Gb/s"},
                                            {"packet_life", ""},
                                            {"reversible", ""},
                                            {"traffic_class", ""},
                                            {"flow_label", ""},
                                            {"hop_limit", ""}}};
  message query{mgmt_class::subnet_admin, method::get_table, sa_attribute::path_record};
  query.headers<wire::sa_header>().component_mask =
      (given.source ? path_by_slid : 0) | (given.destination ? path_by_dlid : 0);
  query.data_as<wire::path_record>().slid = raw(given.source.value_or(lid{}));
  query.data_as<wire::path_record>().dlid = raw(given.destination.value_or(lid{}));
  // The SA works out every path before it sends the first, and does so again for each repeat of the query.
  table<wire::path_record> paths{ask(given.port, std::move(query), given.source || given.destination ? 1s : 4s)};
  paths.print(
      given.json, columns,
      [](const wire::path_record& path) { return std::pair{path.slid.value(), path.dlid.value()}; },
      [](const wire::path_record& path) -> std::vector<cell> {
        const unsigned mtu = path.mtu & 0x3fU;
        return {number(path.slid),
                number(path.dlid),
                gid_text(path.sgid),
                gid_text(path.dgid),
                fmt::format("{:#06x}", path.pkey.value()),
                number(path.qos_class_sl & 0xfU),
                number(mtu >= 1 && mtu <= 5 ? 128U << mtu : 0),
                gigabits(path.rate & 0x3fU),
                number(path.packet_life & 0x3fU),
                path.reversible_path_count >= 0x80,
                number(path.traffic_class),
                number(path.raw_flow_label_hop_limit >> 8 & 0xfffffU),
                number(path.raw_flow_label_hop_limit & 0xffU)};
      });
  return 0;
}

}  // namespace

void add_sa(command& top) {
  command sa = top.add("sa", "Print a table of the subnet administrator's", "madbind sa nodes --json");
  const auto add_table = [&](const std::string& name, const std::string& help, const std::string& example, int (*job)(const sa_arguments&)) {
    command table = sa.add(name, help, example);
    auto& given = table.performs<sa_arguments>(job);
    table.flag("--json", "Print one array, with an object for each record", given.json);
    add_port_options(table, given.port);
    return std::pair{table, &given};
  };
  add_table("nodes", "A record for each port of a CA or router, and for each switch", "madbind sa nodes --json", sa_nodes);
  auto [paths, filter] = add_table("paths", "The paths between all ports, or some", "madbind sa paths --slid 1 --dlid 7", sa_paths);
  add_lid(paths, "--slid", "Only paths from this LID", filter->source);
  add_lid(paths, "--dlid", "Only paths to this LID", filter->destination);
}

}  // namespace madbind::tools
