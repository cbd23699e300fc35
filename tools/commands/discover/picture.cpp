#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include <madbind/inspect/checks.hpp>

#include "tools/cli/dot.hpp"
#include "tools/commands/discover/formats.hpp"
#include "transport/ib/link_rate.hpp"

namespace madbind::tools {
namespace {

using inspect::cable;
using inspect::node_index;
using inspect::snapshot;

constexpr std::size_t most_hosts_drawn = 40;
constexpr std::size_t most_labelled_cables = 24;

class drawing {
public:
  explicit drawing(const snapshot& found)
      : found_{found},
        nodes_{found.nodes},
        cables_{cables_of(found)},
        folded_(nodes_.size()),
        tiers_{tiers_of(found)},
        shown_(nodes_.size(), true) {
    find_usual_rates();
    if (static_cast<std::size_t>(std::ranges::count(tiers_, 0U)) > most_hosts_drawn) fold_hosts();
  }

  [[nodiscard]] std::string text() const {
    const auto switches = static_cast<std::size_t>(std::ranges::count_if(nodes_, &snapshot::node::is_switch));
    std::string out = fmt::format(
        "graph fabric {{\n"
        "  graph [label=\"{} switches, {} hosts, {} links. Red links are slower than the usual {}.\", labelloc=t, "
        "fontname=Helvetica, fontsize=16, splines=line, nodesep=0.12, ranksep={}, outputorder=edgesfirst];\n"
        "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#dbe9f6\", fontname=Helvetica, fontsize=11, "
        "margin=0.06];\n"
        "  edge [color=\"{}\", fontname=Helvetica, fontsize=10, labelfontsize=7, labeldistance=1.6, labelangle=0];\n",
        switches, nodes_.size() - switches, cables_.size(), usual_rates_text(), switches > 20 ? 4 : 1.2,
        switches > 20 ? "#8899aa60" : "#667788");
    return out + rows_of(found_, tiers_, [this](node_index index) { return shown_[index] ? node_line(index) : ""; }) +
           edges() + dead_ends() + "}\n";
  }

private:
  [[nodiscard]] bool is_trunk(const cable& link) const { return nodes_[link.other.node].is_switch(); }
  [[nodiscard]] bool is_slow(const cable& link) const {
    const auto& usual = usual_rates_.at(is_trunk(link) ? 1 : 0);
    return usual && link.rate && ib::is_slower(*link.rate, *usual);
  }

  void find_usual_rates() {
    for (const bool trunks : {false, true}) {
      std::map<std::pair<std::uint8_t, link_speed>, std::size_t> counts;
      for (const cable& link : cables_) {
        if (link.rate && is_trunk(link) == trunks) ++counts[{link.rate->lanes, link.rate->speed}];
      }
      const auto commonest = std::ranges::max_element(counts, {}, [](const auto& entry) {
        return std::pair{entry.second, gigabits(link_rate{entry.first.first, entry.first.second})};
      });
      if (commonest != counts.end())
        usual_rates_.at(trunks ? 1 : 0) = {commonest->first.first, commonest->first.second};
    }
  }

  [[nodiscard]] std::string usual_rates_text() const {
    const auto& [host, trunk] = usual_rates_;
    if (host && trunk && host != trunk)
      return fmt::format("{} to hosts and {} between switches", to_string(*host), to_string(*trunk));
    return host || trunk ? to_string(host ? *host : *trunk) : "rate";
  }

  // The hosts on slow links stay, since they are what one looks for, unless they would fill the picture.
  void fold_hosts() {
    const auto is_slow_host = [this](const cable& link) { return !is_trunk(link) && is_slow(link); };
    const bool few_slow =
        static_cast<std::size_t>(std::ranges::count_if(cables_, is_slow_host)) <= most_hosts_drawn / 2;
    for (node_index index = 0; index < nodes_.size(); ++index) shown_[index] = nodes_[index].is_switch();
    for (const cable& link : cables_) {
      if (few_slow && is_slow_host(link)) shown_[link.other.node] = true;
    }
    for (const cable& link : cables_) {
      if (shown_[link.other.node]) continue;
      ++folded_[link.one.node].hosts;
      if (is_slow(link)) ++folded_[link.one.node].slow;
    }
  }

  [[nodiscard]] std::string id_of(node_index index) const { return dot_id(nodes_[index]); }

  [[nodiscard]] std::string node_line(node_index index) const {
    const fold& inside = folded_[index];
    std::string label = label_text(nodes_[index].description);
    if (inside.hosts > 0) label += fmt::format("\\n{} host{}", inside.hosts, inside.hosts == 1 ? "" : "s");
    if (inside.slow > 0) label += fmt::format("\\n{} slow", inside.slow);
    return fmt::format("    {} [label=\"{}\"{}{}];\n", id_of(index), label,
                       tiers_[index] == 0 ? ", fillcolor=\"#f2f2f2\"" : "",
                       inside.slow > 0 ? ", color=red, penwidth=2" : "");
  }

  // Parallel cables make one edge. It starts at the upper tier, since dot puts an edge's tail above its head.
  [[nodiscard]] std::string edges() const {
    std::map<std::tuple<std::string, std::string, std::string>, bundle> bundles;
    for (const cable& link : cables_) {
      if (!shown_[link.one.node] || !shown_[link.other.node]) continue;
      const auto [lower, upper] = std::minmax(
          link.other, link.one,
          [this](inspect::port_ref one, inspect::port_ref other) { return tiers_[one.node] < tiers_[other.node]; });
      bundle& same = bundles[{is_slow(link) ? to_string(*link.rate) : "", id_of(upper.node), id_of(lower.node)}];
      same.upper_ports.push_back(upper.number);
      same.lower_ports.push_back(lower.number);
    }
    std::string out;
    for (const auto& [ends, ports] : bundles) {
      const std::size_t count = ports.upper_ports.size();
      const auto& [slow_rate, upper, lower] = ends;
      const std::string times = count == 1 ? "" : fmt::format("{} links", count);
      std::string style;
      if (!slow_rate.empty()) {
        style = fmt::format(
            "color=red, fontcolor=red, penwidth=2.5, xlabel=<<table border=\"0\" "
            "bgcolor=\"white\"><tr><td>{}{}{}</td></tr></table>>",
            slow_rate, count == 1 ? "" : ", ", times);
      } else if (count > 1 && bundles.size() <= most_labelled_cables + most_hosts_drawn) {
        style = fmt::format("penwidth=2.5, xlabel=\"{}\"", times);
      }
      out += fmt::format("  {} -- {} [taillabel=\"{}\", headlabel=\"{}\"{}{}];\n", upper, lower,
                         fmt::join(ports.upper_ports, ","), fmt::join(ports.lower_ports, ","),
                         style.empty() ? "" : ", ", style);
    }
    return out;
  }

  // One mark for each node, since a dead spine is a dead end for every leaf.
  [[nodiscard]] std::string dead_ends() const {
    std::map<std::string, std::string> ports;
    for (const inspect::gap& missing : found_.gaps) {
      if (missing.what == inspect::gap::subject::neighbor && shown_[missing.at.node])
        ports[id_of(missing.at.node)] += fmt::format(" {}", missing.at.number);
    }
    std::string out;
    for (const auto& [id, numbers] : ports) {
      out += fmt::format(
          "  dead_{0} [label=\"no answer\\nport {1}\", style=dashed, color=red, fontcolor=red];\n"
          "  {0} -- dead_{0} [style=dashed, color=red];\n",
          id, label_text(numbers));
    }
    return out;
  }

  struct bundle {
    std::vector<unsigned> upper_ports;
    std::vector<unsigned> lower_ports;
  };

  struct fold {
    std::size_t hosts = 0;
    std::size_t slow = 0;
  };

  const snapshot& found_;
  const std::vector<snapshot::node>& nodes_;
  std::vector<cable> cables_;
  std::array<std::optional<link_rate>, 2> usual_rates_;  ///< To hosts, and between switches.
  std::vector<fold> folded_;
  std::vector<unsigned> tiers_;  ///< Hosts are 0, and leaves 1.
  std::vector<bool> shown_;
};

}  // namespace

std::string picture_of(const snapshot& found) { return drawing{found}.text(); }

}  // namespace madbind::tools
