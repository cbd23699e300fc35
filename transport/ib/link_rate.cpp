#include "transport/ib/link_rate.hpp"

#include <fmt/core.h>

#include <bit>

#include "transport/base/text.hpp"

namespace madbind {

std::string to_string(link_rate rate) { return fmt::format("{}x{}", rate.lanes, ib::name_of(rate.speed)); }

namespace ib {

std::optional<link_rate> parse_rate(std::string_view text) {
  const std::size_t cross = text.find_first_of("xX");
  if (cross == std::string_view::npos) return std::nullopt;
  const std::uint8_t lanes = base::parse_digits<std::uint8_t>(text.substr(0, cross)).value_or(0);
  if (lanes != 1 && lanes != 2 && lanes != 4 && lanes != 8 && lanes != 12) return std::nullopt;
  const auto* name = std::ranges::find_if(
      speed_names, [speed = text.substr(cross + 1)](std::string_view known) { return base::same_word(known, speed); });
  if (name == speed_names.end()) return std::nullopt;
  return link_rate{lanes, static_cast<link_speed>(name - speed_names.begin())};
}

std::uint8_t widest_in(unsigned widths) noexcept {
  const auto* width =
      std::ranges::find_if(width_bits, [widths](const auto& entry) { return (widths & entry.second) != 0; });
  return width == width_bits.end() ? std::uint8_t{1} : width->first;
}

namespace {

link_rate best_rate_in(const wire::port_info& info, unsigned widths, unsigned speeds, unsigned extended,
                       unsigned extended2) noexcept {
  const auto announces = [&info](std::uint32_t bit) {
    return info.capabilities == 0 || (info.capabilities & bit) != 0;
  };
  const bool has_extended2 =
      info.capabilities == 0 ||
      (announces(wire::capability::second_mask) && (info.capabilities2 & wire::capability2::extended_speeds2) != 0);
  const auto highest = [](link_speed first, link_speed last, unsigned mask) {
    return std::min(last, static_cast<link_speed>(raw(first) + std::bit_width(mask) - 1));
  };
  link_rate best{widest_in(widths)};
  if (speeds != 0) best.speed = highest(link_speed::sdr, link_speed::qdr, speeds);
  if (extended != 0 && announces(wire::capability::extended_speeds))
    best.speed = highest(link_speed::fdr, link_speed::ndr, extended);
  if (extended2 != 0 && has_extended2) best.speed = link_speed::xdr;
  return best;
}

}  // namespace

link_rate active_rate_in(const wire::port_info& info) noexcept {
  using namespace wire::port_bits;
  return best_rate_in(info, info.width_active, speed_active.in(info), speed_ext_active.in(info),
                      speed_ext2_active.in(info));
}

link_rate supported_rate_in(const wire::port_info& info) noexcept {
  using namespace wire::port_bits;
  return best_rate_in(info, info.width_supported, speed_supported.in(info), speed_ext_supported.in(info),
                      speed_ext2_supported.in(info));
}

std::optional<link_rate> limit_in(const wire::port_info& info) noexcept {
  using namespace wire::port_bits;
  if (info.width_enabled == 0) return std::nullopt;  // A port with a link has some width enabled, if it tells at all.
  const link_rate enabled =
      best_rate_in(info, info.width_enabled & info.width_supported, speed_enabled.in(info)&speed_supported.in(info),
                   speed_ext_enabled.in(info)&speed_ext_supported.in(info),
                   speed_ext2_enabled.in(info)&speed_ext2_supported.in(info));
  return enabled == supported_rate_in(info) ? std::nullopt : std::optional{enabled};
}

}  // namespace ib
}  // namespace madbind
