// Checks that exactly one SM is master, that its SA answers, and that every end port follows it.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "transport/base/text.hpp"
#include "transport/ib/audit/audit.hpp"
#include "transport/ib/audit/naming.hpp"

namespace madbind::inspect {
namespace {

std::string_view doing(const snapshot::port& manager) noexcept {
  if (!manager.sm_state) return "does not say what state it is in";
  switch (*manager.sm_state) {
    case smp::sm_state::discovering: return "is still discovering";
    case smp::sm_state::standby: return "is on standby";
    default: return "is not active";
  }
}

class manager_audit {
public:
  manager_audit(const forwarding& tables, std::vector<finding>& found) : fabric_{tables.fabric()}, found_{found} {
    for (const port_ref end : end_ports_of(fabric_)) {
      const snapshot::port& own = fabric_.at(end);
      if (own.is_sm) managers_.push_back(end);
      if (own.is_sm && own.sm_state == smp::sm_state::master) masters_.push_back(end);
      if (is_unicast(own.lid) && tables.is_active(end)) followers_.push_back(end);
    }
  }

  void check() {
    if (fabric_.is_unmanaged || !fabric_.has(aspect::subnet_manager)) return check_agreement();
    if (masters_.empty()) return report_no_master();
    if (masters_.size() > 1) {
      return found_.push_back({finding_kind::several_masters,
                               fmt::format("{} SMs are master: {}", masters_.size(), listed(fabric_, masters_)),
                               masters_});
    }
    check_silent_managers();
    check_sa(masters_.front());
    check_followers(fabric_.at(masters_.front()).lid, masters_.front());
  }

private:
  void report_no_master() {
    // The master may be behind a node that could not be read.
    if (!fabric_.gaps.empty() && fabric_.has(aspect::sa) && fabric_.sa_failure.empty()) return;
    std::string text = managers_.empty() ? "no SM is running" : "no SM is master";
    for (const port_ref manager : std::span{managers_}.first(std::min<std::size_t>(managers_.size(), 4)))
      text += fmt::format("; that at {} {}", fabric_.name_of(manager), doing(fabric_.at(manager)));
    found_.push_back({finding_kind::no_master, std::move(text), managers_});
  }

  void check_silent_managers() {
    std::vector<port_ref> silent;
    std::ranges::copy_if(managers_, std::back_inserter(silent),
                         [this](port_ref at) { return !fabric_.at(at).sm_state; });
    if (silent.empty()) return;
    found_.push_back({finding_kind::unread,
                      fmt::format("the SM at {} does not say whether it is master too", listed(fabric_, silent)),
                      silent});
  }

  void check_sa(port_ref master) {
    if (fabric_.sa_failure.empty()) return;
    if (fabric_.vantage.node != no_node) {
      // If the question could not get there, that has its own finding.
      const std::vector<contact> contacts = contacts_of(fabric_, fabric_.vantage);
      const auto way = std::ranges::find(contacts, master, &contact::to);
      if (way != contacts.end() && !way->problem.empty()) return;
    }
    found_.push_back(
        {finding_kind::no_sa,
         fmt::format("the SA at {} does not answer: {}", fabric_.name_of(master), base::printable(fabric_.sa_failure)),
         {master}});
  }

  /// With no SM's state known, the ports must still agree on one, and on one that runs if any does.
  void check_agreement() {
    if (!fabric_.gaps.empty() || followers_.empty()) return;
    const auto manager_at = [this](lid address) {
      const std::vector<port_ref>& among = managers_.empty() ? followers_ : managers_;
      const auto owner = std::ranges::find_if(among, [&](port_ref end) { return fabric_.at(end).owns(address); });
      return owner == among.end() ? port_ref{} : *owner;
    };
    std::map<lid, std::size_t> votes;
    for (const port_ref manager : managers_) votes[fabric_.at(manager).lid] = 0;
    for (const port_ref end : followers_) {
      const lid followed = fabric_.at(end).sm_lid;
      if (managers_.empty() || manager_at(followed).node != no_node) ++votes[followed];
    }
    const lid commonest = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
    check_followers(commonest, manager_at(commonest));
  }

  /// `manager` is no port if nobody has that LID.
  void check_followers(lid expected, port_ref manager) {
    if (!fabric_.has(aspect::port_settings)) return;
    const snapshot::port* const sm = manager.node == no_node ? nullptr : &fabric_.at(manager);
    complaints all;
    for (const port_ref end : followers_) {
      const snapshot::port& own = fabric_.at(end);
      if (own.sm_lid != expected && (sm == nullptr || !sm->owns(own.sm_lid))) {
        all[fmt::format("the SM is taken to be at LID {}, not at LID {}", raw(own.sm_lid), raw(expected))]
            .ports.push_back(end);
      } else if (sm == nullptr || end == manager || !is_host(fabric_.nodes[end.node])) {
        continue;
      } else if (own.subnet_prefix != sm->subnet_prefix) {
        all["the subnet prefix is not the SM's"].ports.push_back(end);
      } else if (!may_talk(own, *sm) && !has_no_partition(own) && !has_no_partition(*sm)) {
        all["no partition allows a query to the SA"].ports.push_back(end);
      }
    }
    all.report(fabric_, found_);
  }

  const snapshot& fabric_;
  std::vector<finding>& found_;
  std::vector<port_ref> managers_;
  std::vector<port_ref> masters_;
  std::vector<port_ref> followers_;
};

}  // namespace

void audit_managers(const forwarding& tables, std::vector<finding>& found) { manager_audit{tables, found}.check(); }

}  // namespace madbind::inspect
