#include "transport/sim/topology/rate_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "transport/base/text.hpp"

namespace madbind::sim {
namespace {

/// The value of the best bit of `mask`, from a table in falling order. Empty if the mask is 0.
template <class Value, std::size_t Size>
std::optional<Value> best_of(const std::array<std::pair<Value, std::uint8_t>, Size>& table, unsigned mask,
                             std::string_view what, const source_line& where) {
  std::optional<Value> best;
  unsigned unknown = mask;
  for (const auto& [value, bit] : table) {
    if (!best && (mask & bit) != 0) best = value;
    unknown &= ~unsigned{bit};
  }
  if (unknown != 0) reject(where, fmt::format("{} is not a PortInfo code for {}", mask, what));
  return best;
}

bool looks_like_rate(std::string_view word) noexcept {
  const std::size_t cross = word.find_first_not_of("0123456789");
  if (cross == 0 || cross > 2 || word.size() < cross + 2 || base::has_hex_prefix(word)) return false;
  return word[cross] == 'x' || word[cross] == 'X';
}

}  // namespace

void rate_options::read_name(std::string_view word) {
  named_ = parse_rate(word);
  if (named_) return;
  unknown_name_ = word;
  fabric_.warn(where_,
               fmt::format("{} is not a known rate, so the default stands in for what is unknown; widths are "
                           "1x, 2x, 4x, 8x and 12x, and speeds SDR, DDR, QDR, FDR10, FDR, EDR, HDR, NDR and XDR",
                           base::quote(word)));
}

std::optional<link_rate> rate_options::guess(link_rate usual) const {
  if (unknown_name_.empty()) return std::nullopt;
  const std::size_t speed_at = std::min(unknown_name_.find_first_not_of("0123456789?xX"), unknown_name_.size());
  const std::string_view width = unknown_name_.substr(0, unknown_name_.find_first_of("xX"));
  return link_rate{parse_rate(fmt::format("{}xSDR", width)).value_or(usual).lanes,
                   parse_rate(fmt::format("4x{}", unknown_name_.substr(speed_at))).value_or(usual).speed};
}

bool rate_options::read(std::string_view word) {
  if (looks_like_rate(word) || word.starts_with("??")) {
    read_name(word);
    return true;
  }
  const char key = word.size() < 2 || word[1] != '=' ? ' ' : base::lower_case(word[0]);
  if (std::string_view{"wsev"}.find(key) == std::string_view::npos) return false;
  const auto value = base::parse_number<unsigned>(word.substr(2));
  if (!value) {
    fabric_.warn(where_, fmt::format("{} is left out: it needs a number after the =", base::quote(word)));
    return true;
  }
  if (key == 'w') set_width(*value);
  if (key == 's') set_speed(*value);
  if (key == 'e') set_extended_speed(*value);
  if (key != 'v') return true;
  data_lanes_ = ib::data_lanes_in(*value);
  if (data_lanes_ == 0) fabric_.warn(where_, fmt::format("v={} is left out: VLCap's codes are 1 to 5", *value));
  return true;
}

void rate_options::set_width(unsigned mask) {
  lanes_ = best_of(width_bits, mask, "a width", where_);
  width_is_ambiguous_ = mask == 4;
}

void rate_options::set_speed(unsigned mask) {
  using enum link_speed;
  constexpr std::array<std::pair<link_speed, std::uint8_t>, 3> speeds{{{qdr, 4}, {ddr, 2}, {sdr, 1}}};
  speed_ = best_of(speeds, mask, "a speed", where_);
}

void rate_options::set_extended_speed(unsigned mask) {
  using enum link_speed;
  constexpr std::array<std::pair<link_speed, std::uint8_t>, 5> speeds{
      {{xdr, 32}, {ndr, 8}, {hdr, 4}, {edr, 2}, {fdr, 1}}};
  extended_speed_ = best_of(speeds, mask, "an extended speed", where_);
}

std::optional<link_rate> rate_options::over(link_rate usual) const {
  if (named_) return named_;
  if (!lanes_ && !speed_ && !extended_speed_) return std::nullopt;
  if (width_is_ambiguous_) {
    fabric_.warn(where_, "a width of 4 is PortInfo's code for 8x, and ibsim reads it so; for four lanes write 2");
  }
  return link_rate{lanes_.value_or(usual.lanes), extended_speed_.value_or(speed_.value_or(usual.speed))};
}

}  // namespace madbind::sim
