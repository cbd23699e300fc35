#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include <madbind/inspect/checks.hpp>

namespace madbind::inspect {

/// How fast the links of a fabric ought to run. A link's *like* are the links between the same two kinds of device.
class rate_norms {
public:
  explicit rate_norms(const snapshot& fabric);

  /// What the link ought to run at, if it is slower. That is the best that both ends have enabled or, if that is not
  /// known, what most of its like run at.
  [[nodiscard]] std::optional<link_rate> missed_by(const cable& link) const;
  /// Whether some links are taken for those of HDR100 or NDR200 cards, which nothing on the wire confirms.
  [[nodiscard]] bool excuses_half_rates() const;

private:
  using device_kind = std::pair<node_type, std::uint64_t>;
  using link_kind = std::pair<device_kind, device_kind>;

  struct census {
    std::map<std::pair<std::uint8_t, link_speed>, std::size_t> by_rate;
    std::size_t links = 0;
    std::size_t at_cards_best = 0;
    std::size_t at_half_of_cards_best = 0;

    [[nodiscard]] bool has_half_rate_cards() const noexcept;
  };

  [[nodiscard]] link_kind kind_of(const cable& link) const;
  [[nodiscard]] std::optional<link_rate> ceiling_of(const cable& link) const;
  /// Whether the link's ceiling is that of an adapter which is also sold at half that rate.
  [[nodiscard]] bool may_have_half_rate_card(const cable& link, link_rate ceiling) const;
  [[nodiscard]] std::optional<link_rate> far_better_like(const cable& link, link_rate rate) const;

  const snapshot& fabric_;
  std::map<link_kind, census> kinds_;
  std::size_t links_ = 0;
  std::size_t wide_links_ = 0;  ///< With four lanes or more.
};

}  // namespace madbind::inspect
