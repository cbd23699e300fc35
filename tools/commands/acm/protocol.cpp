#include "tools/commands/acm/protocol.hpp"

#include <endian.h>

#include <algorithm>
#include <boost/asio/error.hpp>
#include <cstring>
#include <vector>

namespace madbind::tools::acm {
namespace {

using resolution::endpoint_info;
using resolution::lookup;

constexpr std::uint8_t resolve = 1;
constexpr std::uint8_t query_counters = 2;
constexpr std::uint8_t query_endpoints = 3;
constexpr std::uint8_t operation_mask = 0x0f;
constexpr std::uint8_t reply_bit = 0x80;

constexpr std::uint32_t is_source = 1;
constexpr std::uint32_t is_destination = 2;
constexpr std::uint32_t no_delay = 1U << 30;
constexpr std::uint32_t ask_sa = 1U << 31;
constexpr std::uint32_t primary_bidirectional_gmp_path = 0x2b;
constexpr std::uint16_t path_type = 0x10;

struct record {
  std::uint32_t flags = 0;
  std::uint16_t type = 0;  ///< A path, or the first three of host::kind.
  std::uint16_t reserved = 0;
  std::array<std::byte, host::longest> value{};
};

struct endpoint_body {
  wire::be64 node_guid;
  std::uint8_t port;
  std::uint8_t port_count;
  wire::padding<2> reserved;
  wire::be16 partition;
  wire::be16 address_count;
  std::array<char, 64> provider;
};

constexpr std::size_t largest_request = sizeof(header) + (8 * sizeof(record));

template <class Layout>
void append(std::string& to, const Layout& part) {
  to.append(reinterpret_cast<const char*>(&part), sizeof(part));
}

std::string with_header(header start, std::string_view body) {
  const auto size = static_cast<std::uint16_t>(sizeof(start) + body.size());
  start.length = (start.opcode & operation_mask) == resolve ? size : htobe16(size);
  std::string message;
  append(message, start);
  return message.append(body);
}

std::string reply(header request, std::string_view body, status outcome = status::ok) {
  request.opcode |= reply_bit;
  request.status = outcome;
  return with_header(request, body);
}

std::vector<record> records_in(std::string_view message) {
  std::vector<record> records((message.size() - sizeof(header)) / sizeof(record));
  if (!records.empty()) std::memcpy(records.data(), &message[sizeof(header)], records.size() * sizeof(record));
  return records;
}

bool is_address_type(std::uint16_t type) noexcept {
  return type >= raw(host::kind::name) && type <= raw(host::kind::ipv6);
}

std::optional<host> host_in(const record& from) noexcept {
  return is_address_type(from.type) ? host::from_bytes(static_cast<host::kind>(from.type), from.value) : std::nullopt;
}

record record_of(const host& address, std::uint32_t flags) {
  record made{.flags = flags, .type = raw(address.type())};
  std::ranges::copy(address.bytes(), made.value.begin());
  return made;
}

std::variant<status, lookup> lookup_by_path(const record& asked) {
  const auto path = sa::decode<sa::path_record>(asked.value);
  if (path.dlid == lid{} && path.dgid == gid{}) return status::bad_destination;
  lookup wanted{path.dlid != lid{} ? host{path.dlid} : host{path.dgid}};
  if (path.slid != lid{}) wanted.source = path.slid;
  if (path.sgid != gid{}) wanted.source = path.sgid;
  if (path.pkey != pkey{}) wanted.partition = path.pkey;
  if (path.service_id != 0) wanted.service_id = path.service_id;
  if (path.qos_class != 0) wanted.qos_class = path.qos_class;
  if (path.traffic_class != 0) wanted.traffic_class = path.traffic_class;
  wanted.ask_sa = (asked.flags & ask_sa) != 0;
  wanted.cached_only = (asked.flags & no_delay) != 0 && !wanted.ask_sa;
  return wanted;
}

std::variant<status, lookup> lookup_in(const std::vector<record>& records) {
  if (!records.empty() && records.front().type == path_type) return lookup_by_path(records.front());
  const record* source = nullptr;
  const record* destination = nullptr;
  for (const record& next : records) {
    if ((next.flags & is_source) != 0 && std::exchange(source, &next) != nullptr) return status::bad_source;
    if ((next.flags & is_destination) != 0 && std::exchange(destination, &next) != nullptr)
      return status::bad_destination;
  }
  if (destination == nullptr || !is_address_type(destination->type)) return status::bad_destination_type;
  if (source != nullptr && !is_address_type(source->type)) return status::bad_source_type;
  const std::optional<host> to = host_in(*destination);
  if (!to) return status::bad_destination;
  if (source != nullptr && !host_in(*source)) return status::bad_source;
  return lookup{.destination = *to,
                .source = source == nullptr ? std::nullopt : host_in(*source),
                .cached_only = (destination->flags & no_delay) != 0};
}

std::string counters_reply(header request, const std::vector<record>& records, std::vector<endpoint_info> all) {
  const std::size_t number = request.arguments[1];
  if (number > all.size()) return refusal(request, status::bad_source);
  if (number != 0) all = {all[number - 1]};
  if (number == 0 && !records.empty()) {
    std::erase_if(all, [source = host_in(records.front())](const endpoint_info& one) {
      return std::ranges::count(one.addresses, source) == 0;
    });
    if (all.empty()) return refusal(request, status::bad_source);
  }
  using resolution::counters;
  std::string body;
  for (const auto which : {&counters::errors, &counters::lookups, &counters::no_data, &counters::address_queries,
                           &counters::address_hits, &counters::route_queries, &counters::route_hits}) {
    wire::be64 sum = 0;
    for (const endpoint_info& one : all) sum += one.counters.*which;
    append(body, sum);
  }
  request.arguments = {static_cast<std::uint8_t>(body.size() / sizeof(wire::be64)), 0, 0};
  return reply(request, body);
}

std::string endpoint_reply(const header& request, const std::vector<endpoint_info>& all) {
  constexpr std::size_t most_addresses = 1000;  // The length has 16 bits.
  const std::size_t number = request.arguments[0];
  const std::uint8_t port = request.arguments[1];
  if (number == 0 || number > all.size() || (port != 0 && port != all[number - 1].port.number))
    return refusal(request, status::invalid);
  const endpoint_info& one = all[number - 1];
  const std::span addresses = std::span{one.addresses}.first(std::min(one.addresses.size(), most_addresses));
  endpoint_body fixed{raw(one.port.node_guid),
                      one.port.number,
                      one.port.number,
                      {},
                      raw(one.partition),
                      static_cast<std::uint16_t>(addresses.size()),
                      {"madbind"}};
  std::string body;
  append(body, fixed);
  for (const host& address : addresses) {
    std::array<char, host::longest> text{};
    to_string(address).copy(text.data(), text.size() - 1);
    append(body, text);
  }
  return reply(request, body);
}

status status_of(error_code code) noexcept {
  if (code == errc::not_found || code == boost::asio::error::would_block) return status::no_data;
  if (code == errc::no_such_port || code == errc::port_down) return status::bad_source;
  if (code == errc::timed_out || code == errc::busy || code == errc::deadline_exceeded) return status::timed_out;
  if (code == errc::queue_full || code == sa::refusal::no_resources) return status::no_memory;
  return code == errc::unbound || code == errc::port_gone ? status::not_connected : status::invalid;
}

}  // namespace

header header_of(std::string_view bytes) noexcept {
  header start;
  std::memcpy(&start, bytes.data(), sizeof(start));  // NOLINT(bugprone-suspicious-stringview-data-usage)
  return start;
}

std::optional<std::size_t> size_of(const header& start) noexcept {
  const unsigned asked = start.opcode & operation_mask;
  const std::size_t size = asked == resolve ? start.length : be16toh(start.length);
  const bool sound = start.version == 1 && asked >= resolve && asked <= query_endpoints && size >= sizeof(start) &&
                     size <= largest_request;
  return sound ? std::optional{size} : std::nullopt;
}

std::string refusal(header request, status why) { return reply(request, "", why); }

std::variant<std::string, lookup> serve(std::string_view request,
                                        const std::function<std::vector<endpoint_info>()>& list_endpoints) {
  const header start = header_of(request);
  const std::vector<record> records = records_in(request);
  if ((start.opcode & operation_mask) == query_counters) return counters_reply(start, records, list_endpoints());
  if ((start.opcode & operation_mask) == query_endpoints) return endpoint_reply(start, list_endpoints());
  if ((request.size() - sizeof(start)) % sizeof(record) != 0) return refusal(start, status::invalid);
  const std::variant<status, lookup> asked = lookup_in(records);
  if (const auto* why = std::get_if<status>(&asked)) return refusal(start, *why);
  return std::get<lookup>(asked);
}

std::string reply_to(const header& request, const lookup& wanted, const result<resolution::resolved>& outcome) {
  if (!outcome) return refusal(request, status_of(outcome.error().code()));
  record path{.flags = primary_bidirectional_gmp_path, .type = path_type};
  sa::encode(outcome->path, path.value);
  std::string body;
  append(body, path);
  if (!wanted.source && outcome->source && is_address_type(raw(outcome->source->type())))
    append(body, record_of(*outcome->source, is_source));
  return reply(request, body);
}

std::string request_for(const lookup& wanted) {
  std::string body;
  const std::uint32_t flags = (wanted.cached_only ? no_delay : 0) | (wanted.ask_sa ? ask_sa : 0);
  if (is_address_type(raw(wanted.destination.type()))) {
    if (wanted.source) append(body, record_of(*wanted.source, is_source));
    append(body, record_of(wanted.destination, is_destination | flags));
  } else {
    record path{.flags = flags, .type = path_type};
    const host source = wanted.source.value_or(gid{});
    sa::encode(sa::path_query{.dgid = wanted.destination.gid(),
                              .sgid = source.gid(),
                              .dlid = wanted.destination.lid(),
                              .slid = source.lid()},
               path.value);
    append(body, path);
  }
  return with_header({.opcode = resolve}, body);
}

result<sa::path_record> path_in(std::string_view answer) {
  const std::vector<record> records = records_in(answer);
  switch (header_of(answer).status) {
    case status::ok: break;
    case status::no_data: return error{errc::not_found, "nobody has that address"};
    case status::timed_out: return error{errc::timed_out, "the daemon got no answer from the fabric"};
    case status::bad_source: return error{errc::no_such_port, "the daemon has no active endpoint with that source"};
    case status::no_memory: return error{errc::queue_full, "the daemon has too many lookups pending"};
    default:
      return error{errc::invalid_argument,
                   "the daemon refused with status " + std::to_string(raw(header_of(answer).status))};
  }
  if (records.empty() || records.front().type != path_type)
    return error{errc::invalid_reply, "the daemon's answer has no path"};
  return sa::decode<sa::path_record>(records.front().value);
}

}  // namespace madbind::tools::acm
