#include "tools/commands/routes/load_picture.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "tools/cli/dot.hpp"

namespace madbind::tools {
namespace {

/// How links and switches of one degree of load are drawn. The colours also differ in lightness and width.
struct shade {
  std::string_view legend;
  double up_to;  ///< Times the even share.
  std::string_view line;
  std::string_view fill;
  double width;
};

constexpr std::array<shade, 4> shades{{{"idle", 0, "#2c7fb870", "#d6e8f5", 0.6},
                                       {"up to 1.25 times the even share", 1.25, "#70707050", "#eeeeee", 0.7},
                                       {"up to 2 times", 2, "#f59b00", "#fdd99b", 1.6},
                                       {"more", 1e300, "#c4151c", "#f7a6a0", 2.6}}};
constexpr std::string_view faulty_colour = "#7b2fbe";
constexpr std::size_t most_labelled_links = 12;

/// The busiest direction of some links.
struct peak {
  std::size_t shade = 0;
  std::uint64_t pairs = 0;
  bool is_on_a_path = false;
  std::string marks{};

  void take(const inspect::link_load& link) {
    const auto routes = static_cast<double>(link.routes);
    // A few routes on a link that has hardly any share are no jam.
    const double times = link.routes == 0 ? 0 : routes / std::max(link.even_share, 1.0);
    const auto* fitting = std::ranges::find_if(shades, [times](const auto& next) { return times <= next.up_to; });
    shade = std::max(shade, static_cast<std::size_t>(fitting - shades.begin()));
    pairs = std::max(pairs, link.pairs);
    is_on_a_path = is_on_a_path || link.routes != 0 || link.even_share > 0;
  }
};

class load_drawing {
public:
  load_drawing(const inspect::snapshot& fabric, const inspect::route_loads& loads, const link_health& health)
      : fabric_{fabric}, loads_{loads}, names_{fabric}, tiers_{tiers_of(fabric)}, nodes_(fabric.nodes.size()) {
    for (const inspect::link_load& link : loads.links) {
      const inspect::node_index near = link.exit.node;
      const inspect::node_index far = fabric.at(link.exit).peer.node;
      const std::string marks = health.marks_of(link.exit);
      if (!link.joins_switches) {
        if (link.pairs != 0 && fabric.nodes[near].is_switch()) ++nodes_[near].hosts;
        if (!marks.empty() && fabric.nodes[near].is_switch())
          nodes_[near].faulty_hosts.push_back(fabric.at(link.exit).peer);
        continue;
      }
      peak& edge = edges_[std::minmax(near, far, [this](auto one, auto other) {
        return std::pair{tiers_[other], one} < std::pair{tiers_[one], other};
      })];
      edge.take(link);
      if (!marks.empty()) edge.marks = marks;
      for (const inspect::node_index end : {near, far}) nodes_[end].busiest.take(link);
    }
    std::erase_if(edges_,
                  [this](const auto& edge) { return !is_shown(edge.first.first) || !is_shown(edge.first.second); });
  }

  [[nodiscard]] std::string text() const {
    std::string legend;
    for (const shade& next : shades) legend += fmt::format("<td bgcolor=\"{}\">{}</td>", next.fill, next.legend);
    const bool is_large = edges_.size() > 100;
    const auto is_level = [this](const auto& edge) { return tiers_[edge.first.first] == tiers_[edge.first.second]; };
    // A torus has no tiers, and in one row its links would hide each other.
    const auto level = static_cast<std::size_t>(std::ranges::count_if(edges_, is_level));
    const bool has_rows = 4 * level <= edges_.size();
    std::string out = fmt::format(
        "graph routes {{\n"
        "  graph [label=<<table border=\"0\" cellpadding=\"5\" cellspacing=\"4\"><tr><td colspan=\"5\">The static "
        "routes between {} hosts. "
        "Each switch shows the most pairs on any of its links to another.</td></tr><tr>{}<td><font color=\"{}\">slow, "
        "or with errors</font></td></tr></table>>, "
        "labelloc=t, fontname=Helvetica, fontsize={}, splines={}, outputorder=edgesfirst, {}];\n"
        "  node [shape=box, style=\"rounded,filled\", fontname=Helvetica, fontsize=12, margin=0.05, width=0.5];\n"
        "  edge [fontname=Helvetica, fontsize=11, {}];\n",
        loads_.hosts, legend, faulty_colour, is_large ? 22 : 12, has_rows && level != 0 ? "true" : "line",
        has_rows ? fmt::format("nodesep=0.1, ranksep={}", is_large ? 5 : 1.5)
                 : "layout=neato, overlap=false, sep=\"+12\"",
        has_rows && level == 0 ? "tailport=s, headport=n" : "len=2");
    const auto statement = [this](inspect::node_index index) { return node_statement(index); };
    if (has_rows) out += rows_of(fabric_, tiers_, statement);
    for (inspect::node_index index = 0; !has_rows && index < nodes_.size(); ++index) out += statement(index);
    return out + edge_statements() + "}\n";
  }

private:
  struct drawn_node {
    peak busiest;
    std::size_t hosts = 0;
    std::vector<inspect::port_ref> faulty_hosts{};  ///< Their links are slow, or have errors.
  };

  /// A job's picture leaves out the switches that it has no use for.
  [[nodiscard]] bool is_shown(inspect::node_index index) const {
    return nodes_[index].busiest.is_on_a_path || nodes_[index].hosts != 0;
  }

  [[nodiscard]] std::string node_statement(inspect::node_index index) const {
    if (!is_shown(index)) return {};
    const drawn_node& own = nodes_[index];
    std::string label = label_text(names_.name_of(index));
    if (own.hosts != 0) label += fmt::format("\\n{} host{}", own.hosts, own.hosts == 1 ? "" : "s");
    label += own.busiest.pairs == 0 ? "\\nidle" : fmt::format("\\n{}", own.busiest.pairs);
    std::string border;
    if (!own.faulty_hosts.empty()) {
      label += "\\nbad link:\\n" + label_text(names_.list_of(own.faulty_hosts, 1));
      border = fmt::format(", color=\"{}\", penwidth=3", faulty_colour);
    }
    return fmt::format("    {} [label=\"{}\", fillcolor=\"{}\"{}];\n", dot_id(fabric_.nodes[index]), label,
                       shades.at(own.busiest.shade).fill, border);
  }

  /// What matters most is drawn last, and so on top.
  [[nodiscard]] std::string edge_statements() const {
    const auto count = [this](auto test) { return static_cast<std::size_t>(std::ranges::count_if(edges_, test)); };
    const bool labels_loads = count([](const auto& edge) { return edge.second.shade > 1; }) <= most_labelled_links;
    const bool labels_faults =
        count([](const auto& edge) { return !edge.second.marks.empty(); }) <= most_labelled_links;
    std::array<std::string, shades.size() + 1> layers;
    for (const auto& [ends, edge] : edges_) {
      const shade& look = shades.at(edge.shade);
      const bool is_faulty = !edge.marks.empty();
      std::string label = labels_loads && edge.shade > 1 ? std::to_string(edge.pairs) : "";
      if (labels_faults && is_faulty) label += (label.empty() ? "" : ", ") + edge.marks;
      if (!label.empty())
        label = fmt::format(R"(, xlabel=<<table border="0" bgcolor="white"><tr><td>{}</td></tr></table>>)", label);
      layers.at(is_faulty ? shades.size() : edge.shade) +=
          fmt::format("  {} -- {} [color=\"{}\", penwidth={}{}{}];\n", dot_id(fabric_.nodes[ends.first]),
                      dot_id(fabric_.nodes[ends.second]), is_faulty ? faulty_colour : look.line,
                      is_faulty ? shades.back().width : look.width, edge.shade == 0 ? ", style=dashed" : "", label);
    }
    std::string out;
    for (const std::string& layer : layers) out += layer;
    return out;
  }

  const inspect::snapshot& fabric_;
  const inspect::route_loads& loads_;
  inspect::name_index names_;
  std::vector<unsigned> tiers_;
  std::vector<drawn_node> nodes_;
  /// Parallel cables make one. It starts at the upper tier, since dot puts an edge's tail above its head.
  std::map<std::pair<inspect::node_index, inspect::node_index>, peak> edges_;
};

}  // namespace

std::string picture_of_loads(const inspect::snapshot& fabric, const inspect::route_loads& loads,
                             const link_health& health) {
  return load_drawing{fabric, loads, health}.text();
}

}  // namespace madbind::tools
