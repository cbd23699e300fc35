// The parts of an audit. Each adds its findings to the list. The simulator's `wait` is made of the same parts.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <madbind/inspect/checks.hpp>

#include "transport/ib/audit/forwarding.hpp"

namespace madbind::inspect {

/// Whether the routes that still lead to a switch that is cut off, and to its hosts, are a finding.
enum class cut_off_parts : std::uint8_t { count, do_not_count };

/// All that stops traffic, and can be told from the hardware alone.
void audit_traffic(const forwarding& tables, cut_off_parts cut_off, std::vector<finding>& found);
/// Whether there is one master, its SA answers, and every end port follows it.
void audit_managers(const forwarding& tables, std::vector<finding>& found);

void audit_links(const forwarding& tables, std::vector<finding>& found);
void audit_rates(const snapshot& fabric, std::vector<finding>& found);
void audit_guids(const snapshot& fabric, std::vector<finding>& found);
void audit_lids(const forwarding& tables, std::vector<finding>& found);
/// The routes that an inactive link breaks are counted in that link's finding, which must be in the list already.
void audit_routes(const forwarding& tables, cut_off_parts cut_off, std::vector<finding>& found);
void audit_groups(const forwarding& tables, std::vector<finding>& found);
void audit_partitions(const forwarding& tables, std::vector<finding>& found);
void audit_paths(const forwarding& tables, std::vector<finding>& found);

/// The paths to ask an SA for, each as a source and a LID. There is one for each pair of ports, which would take it
/// minutes. But a promise can only be too good where it crosses a link that is worse than the best.
std::vector<std::pair<port_ref, lid>> paths_worth_asking(const forwarding& tables);

/// Settings that are wrong, by a complaint that follows the names of the ports.
class complaints {
public:
  struct entry {
    std::vector<port_ref> ports;
    std::uint64_t host_pairs = 0;
  };

  entry& operator[](const std::string& complaint) { return all_[complaint]; }
  void report(const snapshot& fabric, std::vector<finding>& found) const;

private:
  std::map<std::string, entry> all_;
};

}  // namespace madbind::inspect
