#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

#include <madbind/message.hpp>
#include <madbind/wire/sa.hpp>

namespace madbind::txn::admission {

/// A query that the program holds for longer than this is *long*: it is not worth waiting for its end.
inline constexpr duration long_hold = std::chrono::milliseconds{50};

/// Queries of one kind cost about the same. The mask tells a request for one path from one for all of them.
struct query_kind {
  std::uint64_t component_mask = 0;
  madbind::attribute attribute{};
  madbind::method method{};

  static query_kind of(const message& query) noexcept {
    return {query.headers<wire::sa_header>().component_mask, query.attribute(), query.method()};
  }
  [[nodiscard]] bool is_table() const noexcept {
    return method != method::get && method != method::set && method != method::remove;
  }

  friend bool operator==(const query_kind&, const query_kind&) = default;
};

/// How long the program has lately held each kind of query.
class cost_table {
public:
  struct estimate {
    duration cost{};        ///< Zero for a kind that has not been seen.
    bool is_quick = false;  ///< So quick that handing the queries over one by one would cost more than they do.
    bool is_long = false;   ///< A table of unknown cost is taken to be.
  };

  [[nodiscard]] estimate of(const query_kind& kind) const noexcept {
    const entry& known = entries_[place_of(kind)];
    if (known.kind != kind) return {.is_long = kind.is_table()};
    const duration cost = std::min(known.latest, known.earlier);
    return {cost, known.latest < quick_hold, kind.is_table() && cost >= long_hold};
  }

  void note(const query_kind& kind, time_point began, time_point ended) noexcept {
    entry& known = entries_[place_of(kind)];
    const duration held = ended - began;
    if (known.kind != kind) known = {kind, held, held, ended};
    // A stall lengthens all holds that it meets. They count as one sample, and it takes two to raise the cost.
    if (began >= known.sampled) known = {kind, held, known.latest, ended};
  }

private:
  static constexpr duration quick_hold = std::chrono::milliseconds{2};
  static constexpr std::size_t size = 251;  // A prime, so that every bit of the hash counts.

  struct entry {
    query_kind kind;
    duration latest{};
    duration earlier{};
    time_point sampled{};
  };

  static std::size_t place_of(const query_kind& kind) noexcept {
    return (kind.component_mask + (std::uint64_t{raw(kind.attribute)} << 48) +
            (std::uint64_t{raw(kind.method)} << 40)) %
           size;
  }

  std::array<entry, size> entries_{};
};

}  // namespace madbind::txn::admission
