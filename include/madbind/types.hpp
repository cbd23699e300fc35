// The identifiers of InfiniBand management, as distinct types in host byte order.
#pragma once

#include <array>
#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

#include <madbind/detail/config.hpp>

namespace madbind {

using duration = std::chrono::nanoseconds;
using time_point = std::chrono::time_point<std::chrono::steady_clock, duration>;

/// The deadline of something that has none.
inline constexpr time_point never = time_point::max();

/// The number behind any of the enumerations here.
template <class Enum>
  requires std::is_enum_v<Enum>
constexpr std::underlying_type_t<Enum> raw(Enum value) noexcept {
  return static_cast<std::underlying_type_t<Enum>>(value);
}

enum class lid : std::uint16_t {};
enum class guid : std::uint64_t {};
enum class pkey : std::uint16_t {};
enum class tid : std::uint64_t {};
enum class queue_pair : std::uint32_t {};

/// A transport's number for one registration on a port.
enum class agent_id : std::uint32_t {};

struct gid {
  std::uint64_t prefix = 0;
  madbind::guid guid{};

  friend constexpr bool operator==(const gid&, const gid&) = default;
};

inline constexpr lid first_multicast_lid{0xc000};
inline constexpr lid permissive_lid{0xffff};
inline constexpr pkey default_pkey{0xffff};
inline constexpr queue_pair multicast_qp{0xffffff};
inline constexpr std::uint32_t general_services_qkey = 0x80010000;
inline constexpr std::uint64_t default_subnet_prefix = 0xfe80000000000000;

constexpr bool is_unicast(lid port) noexcept { return lid{0} < port && port < first_multicast_lid; }
constexpr bool is_multicast(lid group) noexcept { return first_multicast_lid <= group && group < permissive_lid; }

constexpr bool is_multicast(const gid& group) noexcept { return group.prefix >> 56 == 0xff; }

/// Whether two keys name one partition, whatever their membership bits say.
constexpr bool same_partition(pkey one, pkey other) noexcept { return ((raw(one) ^ raw(other)) & 0x7fff) == 0; }

/// Any other class is spelled by its number: `mgmt_class{0x3e}`.
enum class mgmt_class : std::uint8_t {
  subnet = 0x01,
  subnet_admin = 0x03,
  performance = 0x04,
  baseboard = 0x05,
  device = 0x06,
  communication = 0x07,
  snmp = 0x08,
  device_admin = 0x10,
  boot_information = 0x12,
  congestion_control = 0x21,
  subnet_directed = 0x81,
};

/// Whether the class travels on QP0.
constexpr bool is_smp(mgmt_class of) noexcept { return of == mgmt_class::subnet || of == mgmt_class::subnet_directed; }

/// Whether the class is one of the vendor classes that carry an OUI.
constexpr bool has_oui(mgmt_class of) noexcept { return mgmt_class{0x30} <= of && of <= mgmt_class{0x4f}; }

/// Whether the class can carry messages longer than one MAD.
constexpr bool has_rmpp(mgmt_class of) noexcept {
  return of == mgmt_class::subnet_admin || of == mgmt_class::device || of == mgmt_class::device_admin ||
         of == mgmt_class::boot_information || has_oui(of);
}

/// The version of the class that is in use today.
constexpr std::uint8_t usual_version(mgmt_class of) noexcept {
  const bool second =
      of == mgmt_class::subnet_admin || of == mgmt_class::communication || of == mgmt_class::congestion_control;
  return second ? 2 : 1;
}

enum class method : std::uint8_t {
  get = 0x01,
  set = 0x02,
  send = 0x03,
  trap = 0x05,
  report = 0x06,
  trap_repress = 0x07,
  get_table = 0x12,
  get_trace_table = 0x13,
  get_multi = 0x14,
  remove = 0x15,  ///< The SA's Delete.
  get_response = 0x81,
  report_response = 0x86,
  get_table_response = 0x92,
  get_multi_response = 0x94,
  remove_response = 0x95,
};

/// The method that answers `request`.
constexpr method reply_method(mgmt_class of, method request) noexcept {
  if (request == method::set) return method::get_response;
  if (request == method::trap) return method::trap_repress;
  if (of == mgmt_class::baseboard && request == method::send) return method::send;
  if (of == mgmt_class::subnet_admin && request == method::get_trace_table) return method::get_table_response;
  return method{static_cast<std::uint8_t>(raw(request) | 0x80)};
}

/// A set of request methods. The R bit of a member is ignored.
class method_set {
public:
  method_set() = default;
  method_set(std::initializer_list<method> members) {
    for (const method member : members) insert(member);
  }

  /// A bit for each method, from the lowest of the first word, as in umad.
  using mask_type = std::array<std::uint64_t, 2>;
  static method_set from_mask(const mask_type& mask) noexcept {
    method_set made;
    made.mask_ = mask;
    return made;
  }
  [[nodiscard]] const mask_type& mask() const noexcept { return mask_; }

  void insert(method member) noexcept { mask_[word_of(member)] |= bit_of(member); }
  [[nodiscard]] bool contains(method member) const noexcept { return (mask_[word_of(member)] & bit_of(member)) != 0; }
  [[nodiscard]] bool overlaps(const method_set& other) const noexcept {
    return ((mask_[0] & other.mask_[0]) | (mask_[1] & other.mask_[1])) != 0;
  }
  [[nodiscard]] bool empty() const noexcept { return mask_ == mask_type{}; }

  friend bool operator==(const method_set&, const method_set&) = default;

private:
  static std::size_t word_of(method member) noexcept { return raw(member) / 64U % 2; }
  static std::uint64_t bit_of(method member) noexcept { return std::uint64_t{1} << raw(member) % 64U; }

  mask_type mask_{};
};

/// Each class numbers its own attributes; the headers in wire/ name the common ones.
enum class attribute : std::uint16_t { class_port_info = 0x0001, notice = 0x0002, inform_info = 0x0003 };

/// The status field of a reply. The high byte belongs to the class.
enum class mad_status : std::uint16_t {
  ok = 0x0000,
  busy = 0x0001,
  redirect = 0x0002,
  bad_version = 0x0004,
  unsupported_method = 0x0008,
  unsupported_attribute = 0x000c,
  invalid_value = 0x001c,
};

}  // namespace madbind
