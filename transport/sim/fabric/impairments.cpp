#include "transport/sim/fabric/impairments.hpp"

#include <algorithm>
#include <functional>

namespace madbind::sim {
namespace {

constexpr std::uint64_t longest_reordering_ns = 1'000'000;

const port* key_of(const port& either_end) noexcept {
  return std::min<const port*>(&either_end, either_end.peer, std::less{});
}

constexpr mgmt_class kind_of(mgmt_class of) noexcept { return is_smp(of) ? mgmt_class::subnet : of; }

bool matches(const scope& only, const wire::mad_header& header) noexcept {
  return (!only.mgmt_class || *only.mgmt_class == kind_of(header.mgmt_class)) &&
         (!only.attribute || raw(*only.attribute) == header.attribute) &&
         (!only.method || *only.method == header.method);
}

}  // namespace

impairments::rule* impairments::arm(const place& where, scope which, std::size_t index, double chance) {
  // `where` stands for the node and the port.
  which.node = {};
  which.port = 0;
  if (which.mgmt_class) which.mgmt_class = kind_of(*which.mgmt_class);
  const auto* const link = std::get_if<const port*>(&where);
  const auto* const end = std::get_if<const node*>(&where);
  std::vector<rule>& rules = link != nullptr ? of_links_[key_of(**link)] : end != nullptr ? of_nodes_[*end] : of_paths_;
  for (rule& next : rules) {
    const bool is_alike = next.only.mgmt_class == which.mgmt_class && next.only.attribute == which.attribute &&
                          next.only.method == which.method;
    if (chance == 0 && is_alike) next.triggers.at(index) = {};
  }
  std::erase_if(rules, [](const rule& next) {
    return std::ranges::all_of(next.triggers, [](const trigger& one) { return one.chance == 0; });
  });
  if (chance == 0) return nullptr;
  const auto found = std::ranges::find(rules, which, &rule::only);
  rule& armed = found == rules.end() ? rules.emplace_back(rule{which}) : *found;
  armed.triggers.at(index) = {chance};
  return &armed;
}

void impairments::set_chance(const place& where, const scope& which, packet_fault what, double chance) {
  arm(where, which, raw(what), chance);
}

void impairments::set_delay(const place& where, const scope& which, duration delay) {
  if (rule* armed = arm(where, which, delaying, delay == duration{} ? 0 : 1)) armed->delay = delay;
}

void impairments::forget_link(const port& either_end) { of_links_.erase(key_of(either_end)); }

void impairments::clear() noexcept {
  of_paths_.clear();
  of_links_.clear();
  of_nodes_.clear();
}

bool impairments::loses_every(const wire::mad_header& like, const node& end) const {
  const auto is_fatal = [&like](const rule& next) {
    const auto always = [&next](packet_fault what) {
      const trigger& own = next.triggers[raw(what)];
      return own.chance >= 1 && own.skipped >= next.only.skip;
    };
    return next.only.count == 0 && matches(next.only, like) &&
           (always(packet_fault::loss) || always(packet_fault::corruption));
  };
  const auto own = of_nodes_.find(&end);
  return std::ranges::any_of(of_paths_, is_fatal) ||
         (own != of_nodes_.end() && std::ranges::any_of(own->second, is_fatal));
}

void impairments::apply_to_link(const port& exit, packet& traveller, fate& so_far) {
  if (const auto found = of_links_.find(key_of(exit)); found != of_links_.end())
    apply(found->second, traveller, so_far);
}

void impairments::apply_to_node(const node& end, packet& traveller, fate& so_far) {
  if (const auto found = of_nodes_.find(&end); found != of_nodes_.end()) apply(found->second, traveller, so_far);
}

// No distribution of the standard library's is used, so that a seed does the same with any of them.
bool impairments::strikes(rule& next, std::size_t index) {
  trigger& own = next.triggers[index];
  if (own.chance == 0) return false;
  if (own.skipped < next.only.skip) {
    ++own.skipped;
    return false;
  }
  if (index != delaying && static_cast<double>(random_() >> 11) * 0x1p-53 >= own.chance) return false;
  if (next.only.count != 0 && ++own.hits == next.only.count) own = {};
  return true;
}

void impairments::apply(std::vector<rule>& rules, packet& traveller, fate& so_far) {
  for (rule& next : rules) {
    if (!matches(next.only, traveller.mad.header)) continue;
    so_far.lost = strikes(next, raw(packet_fault::loss)) || so_far.lost;
    so_far.corrupt = strikes(next, raw(packet_fault::corruption)) || so_far.corrupt;
    so_far.doubled = strikes(next, raw(packet_fault::duplication)) || so_far.doubled;
    if (strikes(next, delaying)) so_far.delay += next.delay;
    if (strikes(next, raw(packet_fault::reordering))) so_far.delay += duration{1 + (random_() % longest_reordering_ns)};
    if (strikes(next, raw(packet_fault::undetected_corruption))) {
      const std::uint64_t bit = random_() % (wire::mad_size * 8);
      wire::bytes_of(traveller.mad)[bit / 8] ^= std::byte{1} << (bit % 8);
    }
  }
}

}  // namespace madbind::sim
