#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include <madbind/message.hpp>
#include <madbind/wire/sa.hpp>
#include <madbind/wire/smp.hpp>

#include "txn/message_access.hpp"

namespace madbind {
namespace {

template <class Byte>
std::span<Byte> data_within(std::span<Byte> bytes, mgmt_class of) noexcept {
  const std::span<Byte> rest = bytes.subspan(std::min(wire::data_offset(of), bytes.size()));
  return is_smp(of) ? rest.first(std::min(rest.size(), wire::smp_data_size)) : rest;
}

bool asks_for_table(const message& request) noexcept {
  return request.mgmt_class() == mgmt_class::subnet_admin &&
         (request.method() == method::get_table || request.method() == method::get_trace_table ||
          request.method() == method::get_multi);
}

}  // namespace

message::message() { bytes_.resize(wire::mad_size); }

message::message(madbind::mgmt_class of, madbind::method asking, madbind::attribute about, std::uint32_t modifier)
    : message{} {
  header().base_version = wire::base_version;
  header().mgmt_class = of;
  header().class_version = usual_version(of);
  header().method = asking;
  header().attribute = raw(about);
  header().modifier = modifier;
  if (of == mgmt_class::subnet_directed) set_route({});
  if (of == mgmt_class::subnet_admin && asking == method::get_multi) set_rmpp(true);
}

message::message(std::span<const std::byte> bytes) : bytes_{bytes} {}

message::message(detail::buffer bytes) noexcept : bytes_{std::move(bytes)} {}

mad_status message::status() const noexcept {
  const std::uint16_t direction = mgmt_class() == mgmt_class::subnet_directed ? wire::direction_bit : 0;
  return mad_status{static_cast<std::uint16_t>(header().status & ~direction)};
}

std::span<std::byte> message::data() noexcept { return data_within(bytes(), mgmt_class()); }

std::span<const std::byte> message::data() const noexcept { return data_within(bytes(), mgmt_class()); }

void message::resize_data(std::size_t size) {
  const std::size_t offset = wire::data_offset(mgmt_class());
  const std::size_t plain_capacity = is_smp(mgmt_class()) ? wire::smp_data_size : wire::mad_size - offset;
  if (size > (has_rmpp(mgmt_class()) ? SIZE_MAX - offset : plain_capacity)) {
    throw std::length_error{"madbind::message: too much data for this management class"};
  }
  if (is_smp(mgmt_class())) {
    bytes_.resize(wire::mad_size);  // The route follows the data, so an SMP never shrinks.
    std::ranges::fill(data().subspan(size), std::byte{0});
  } else {
    bytes_.resize(offset + size);
  }
}

void message::set_data(std::span<const std::byte> data) {
  // Moving first when the data fits lets it be a part of this very message.
  const bool fits = data.size() <= this->data().size();
  if (!fits) resize_data(data.size());
  if (!data.empty()) std::memmove(this->data().data(), data.data(), data.size());
  if (fits) resize_data(data.size());
}

bool message::is_rmpp() const noexcept {
  return wire::is_rmpp(headers<wire::mad>()) || (has_rmpp(mgmt_class()) && bytes_.size() > wire::mad_size);
}

void message::set_rmpp(bool active) noexcept {
  if (!has_rmpp(mgmt_class())) return;
  wire::rmpp_header& rmpp = headers<wire::mad>().rmpp;
  rmpp = {};
  if (active) rmpp.flags = wire::rmpp_header::active;
}

void message::set_route(std::span<const std::uint8_t> ports) {
  if (ports.size() > wire::max_hops) throw std::length_error{"madbind::message: a route has at most 63 hops"};
  decltype(wire::smp::initial_path) path{};
  std::ranges::copy(ports, path.begin() + 1);
  bytes_.resize(wire::mad_size);
  auto& smp = headers<wire::smp>();
  smp.header.mgmt_class = mgmt_class::subnet_directed;
  smp.header.status = 0;
  smp.header.hop_pointer = 0;
  smp.header.hop_count = static_cast<std::uint8_t>(ports.size());
  smp.dr_slid = raw(permissive_lid);
  smp.dr_dlid = raw(permissive_lid);
  smp.initial_path = path;
  smp.return_path = {};
}

std::span<const std::uint8_t> message::route() const noexcept {
  if (mgmt_class() != mgmt_class::subnet_directed) return {};
  const auto& smp = headers<wire::smp>();
  return std::span{smp.initial_path}.subspan(1, std::min<std::size_t>(smp.header.hop_count, wire::max_hops));
}

message make_reply(const message& request, mad_status status) {
  const mgmt_class of = request.mgmt_class();
  message reply;
  const std::size_t kept = is_smp(of) ? wire::mad_size : wire::data_offset(of);
  std::memcpy(reply.bytes().data(), &request.headers<wire::mad>(), kept);
  std::ranges::fill(reply.data(), std::byte{0});

  wire::mad_header& header = reply.header();
  header.method = reply_method(of, request.method());
  header.status =
      static_cast<std::uint16_t>(raw(status) | (of == mgmt_class::subnet_directed ? wire::direction_bit : 0));
  if (of == mgmt_class::baseboard) header.modifier |= 1U;
  if (of == mgmt_class::subnet_admin) {
    reply.headers<wire::sa_header>().sm_key = 0;  // The SA never reveals a key.
    if (request.attribute() == sa_attribute::multipath_record) header.attribute = raw(sa_attribute::path_record);
  }
  reply.set_rmpp(request.is_rmpp() || asks_for_table(request));
  detail::message_access::peer(reply) = request.peer();
  return reply;
}

}  // namespace madbind
