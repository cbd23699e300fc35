// The ways in which a file states a link's rate.
#pragma once

#include <optional>
#include <string_view>

#include "transport/sim/topology/draft.hpp"

namespace madbind::sim {

/// Collects "4xEDR" and the PortInfo codes w=, s=, e= and v= from the words of a line.
class rate_options {
public:
  rate_options(draft& fabric, const source_line& where) noexcept : fabric_{fabric}, where_{where} {}

  /// False if the word is not about the rate. One that is, but names none, gets a warning.
  bool read(std::string_view word);

  void set_width(unsigned mask);
  void set_speed(unsigned mask);
  void set_extended_speed(unsigned mask);

  /// Empty if the line said nothing. What it left out comes from `usual`.
  [[nodiscard]] std::optional<link_rate> over(link_rate usual) const;
  /// For a rate that is named but not known: as much of it as is, and the rest from `usual`.
  [[nodiscard]] std::optional<link_rate> guess(link_rate usual) const;
  /// Zero if the line said nothing.
  [[nodiscard]] std::uint8_t data_lanes() const noexcept { return data_lanes_; }

private:
  void read_name(std::string_view word);

  draft& fabric_;
  source_line where_;
  std::optional<link_rate> named_;
  std::string_view unknown_name_;
  std::optional<std::uint8_t> lanes_;
  std::optional<link_speed> speed_;
  std::optional<link_speed> extended_speed_;
  std::uint8_t data_lanes_ = 0;
  bool width_is_ambiguous_ = false;
};

}  // namespace madbind::sim
