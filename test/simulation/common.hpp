// What the parts of a simulated world share.
#pragma once

#include <map>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include <madbind/madbind.hpp>

namespace madbind::simulation {

inline constexpr mgmt_class work_class{0x3e};
inline constexpr attribute work_attribute{0xff00};
inline constexpr std::uint32_t work_oui = 0x001405;

using bytes = std::vector<std::byte>;

/// The operations of each kind that have started and not completed.
using ledger = std::map<std::string_view, int>;

inline void require(bool holds, const std::string& promise) {
  if (!holds) throw std::logic_error{promise};
}

inline bytes contents(std::size_t size, std::uint64_t key) {
  bytes made(size);
  for (std::size_t at = 0; at < size; ++at)
    made[at] = static_cast<std::byte>(((at + 1) * ((2 * key) + 0x9e3779b1)) >> 13);
  return made;
}

class dice {
public:
  explicit dice(std::uint64_t seed) : random_{seed} {}

  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool chance(unsigned percent) { return below(100) < percent; }
  /// As likely to be microseconds as milliseconds or seconds.
  duration any_pause() { return duration{static_cast<duration::rep>(below(std::size_t{1} << (10 + below(22))))}; }

private:
  std::mt19937_64 random_;
};

}  // namespace madbind::simulation
