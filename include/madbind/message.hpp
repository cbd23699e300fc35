#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>

#include <madbind/address.hpp>
#include <madbind/detail/buffer.hpp>
#include <madbind/detail/config.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/mad.hpp>

namespace madbind {

namespace detail {
struct message_access;
}

/// A management message of any size: its headers once, then all its data. One that fits a MAD needs no allocation.
class MADBIND_API message {
public:
  /// A MAD of zeros.
  message();

  /// A request with a MAD's worth of zeroed data. A directed-route SMP starts with the empty route.
  message(madbind::mgmt_class of, madbind::method asking, madbind::attribute about, std::uint32_t modifier = 0);

  /// A copy of `bytes`, which hold headers and data as they are on the wire.
  explicit message(std::span<const std::byte> bytes);

  [[nodiscard]] wire::mad_header& header() noexcept { return headers<wire::mad_header>(); }
  [[nodiscard]] const wire::mad_header& header() const noexcept { return headers<wire::mad_header>(); }

  /// The start of the message in its class's own layout, such as wire::sa_header or wire::smp.
  template <wire::format Layout>
    requires(sizeof(Layout) <= wire::mad_size)
  [[nodiscard]] Layout& headers() noexcept {
    return *reinterpret_cast<Layout*>(bytes_.data());
  }
  template <wire::format Layout>
    requires(sizeof(Layout) <= wire::mad_size)
  [[nodiscard]] const Layout& headers() const noexcept {
    return *reinterpret_cast<const Layout*>(bytes_.data());
  }

  [[nodiscard]] madbind::mgmt_class mgmt_class() const noexcept { return header().mgmt_class; }
  [[nodiscard]] madbind::method method() const noexcept { return header().method; }
  [[nodiscard]] madbind::attribute attribute() const noexcept { return madbind::attribute{header().attribute.value()}; }
  [[nodiscard]] std::uint32_t modifier() const noexcept { return header().modifier; }
  [[nodiscard]] madbind::tid tid() const noexcept { return madbind::tid{header().tid.value()}; }

  /// Without the direction bit of a directed-route SMP.
  [[nodiscard]] mad_status status() const noexcept;

  /// Headers and data.
  [[nodiscard]] std::span<std::byte> bytes() noexcept { return bytes_.bytes(); }
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept { return bytes_.bytes(); }

  /// What follows the class's headers; in an SMP, its 64 bytes of data.
  [[nodiscard]] std::span<std::byte> data() noexcept;
  [[nodiscard]] std::span<const std::byte> data() const noexcept;

  /// The start of the data as an attribute, such as wire::node_info. Where the data is shorter, the rest is zero.
  template <wire::format Layout>
    requires(sizeof(Layout) <= wire::mad_size - 64)
  [[nodiscard]] Layout& data_as() noexcept {
    return *reinterpret_cast<Layout*>(bytes_.data() + wire::data_offset(mgmt_class()));
  }
  template <wire::format Layout>
    requires(sizeof(Layout) <= wire::mad_size - 64)
  [[nodiscard]] const Layout& data_as() const noexcept {
    return *reinterpret_cast<const Layout*>(bytes_.data() + wire::data_offset(mgmt_class()));
  }

  /// Both throw std::length_error if a class without RMPP cannot hold that much. New bytes are zero.
  void resize_data(std::size_t size);
  void set_data(std::span<const std::byte> data);

  /// Whether the message travels, or travelled, by RMPP, which keeps its exact length. Any other is padded to one
  /// MAD. A message too long for one MAD always uses RMPP.
  [[nodiscard]] bool is_rmpp() const noexcept;
  /// Does nothing in a class without RMPP.
  void set_rmpp(bool active) noexcept;

  /// Makes an SMP directed-route: it leaves the local node by the first port, the next node by the second, and so
  /// on. Throws std::length_error past 63 hops.
  void set_route(std::span<const std::uint8_t> ports);
  void set_route(std::initializer_list<std::uint8_t> ports) { set_route({ports.begin(), ports.size()}); }
  /// Empty unless this is a directed-route SMP.
  [[nodiscard]] std::span<const std::uint8_t> route() const noexcept;

  /// Where a received message came from, or where one that is handed back was last sent.
  [[nodiscard]] const address& peer() const noexcept { return peer_; }

  /// How often the request was sent before it got this reply, or before it was handed back.
  [[nodiscard]] unsigned tries() const noexcept { return tries_; }

private:
  friend struct detail::message_access;

  explicit message(detail::buffer bytes) noexcept;

  detail::buffer bytes_;
  address peer_;
  std::uint32_t tries_ = 0;
  wire::rmpp_status ending_ = wire::rmpp_status::normal;
  const char* limit_ = nullptr;
};

/// The reply to `request`, addressed to its sender, with a MAD's worth of zeroed data. It uses RMPP if the request
/// did, or asked for a table.
[[nodiscard]] MADBIND_API message make_reply(const message& request, mad_status status = mad_status::ok);

}  // namespace madbind
