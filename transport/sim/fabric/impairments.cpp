#include "transport/sim/fabric/impairments.hpp"

#include <algorithm>
#include <chrono>
#include <functional>

namespace madbind::sim {
namespace {

constexpr std::uint64_t longest_reordering_ns = 1'000'000;

const port* key_of(const port& either_end) noexcept {
  return std::min<const port*>(&either_end, either_end.peer, std::less{});
}

constexpr mgmt_class kind_of(mgmt_class of) noexcept { return is_smp(of) ? mgmt_class::subnet : of; }

}  // namespace

impairments::rule& impairments::rule_for(port* link, std::optional<mgmt_class> only) {
  if (only) only = kind_of(*only);
  std::vector<rule>& rules = link == nullptr ? of_paths_ : of_links_[key_of(*link)];
  const auto found = std::ranges::find(rules, only, &rule::only);
  return found == rules.end() ? rules.emplace_back(rule{only}) : *found;
}

void impairments::clear() noexcept {
  of_paths_.clear();
  of_links_.clear();
}

void impairments::apply_to_link(const port& exit, packet& traveller, fate& so_far) {
  if (const auto found = of_links_.find(key_of(exit)); found != of_links_.end())
    apply(found->second, traveller, so_far);
}

// No distribution of the standard library's is used, so that a seed does the same with any of them.
void impairments::apply(const std::vector<rule>& rules, packet& traveller, fate& so_far) {
  for (const rule& next : rules) {
    if (next.only && *next.only != kind_of(traveller.mad.header.mgmt_class)) continue;
    const auto strikes = [this, &next](mishap what) {
      const double chance = next.chances[raw(what)];
      return chance > 0 && static_cast<double>(random_() >> 11) * 0x1p-53 < chance;
    };
    so_far.lost = strikes(mishap::loss) || so_far.lost;
    so_far.corrupt = strikes(mishap::corruption) || so_far.corrupt;
    so_far.doubled = strikes(mishap::duplication) || so_far.doubled;
    so_far.delay += next.delay;
    if (strikes(mishap::reordering)) so_far.delay += duration{1 + (random_() % longest_reordering_ns)};
    if (strikes(mishap::undetected_corruption)) {
      const std::uint64_t bit = random_() % (wire::mad_size * 8);
      wire::bytes_of(traveller.mad)[bit / 8] ^= std::byte{1} << (bit % 8);
    }
  }
}

}  // namespace madbind::sim
