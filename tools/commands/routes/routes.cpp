#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include <madbind/inspect/traffic.hpp>

#include "tools/cli/json.hpp"
#include "tools/cli/node_names.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/commands/routes/load_picture.hpp"
#include "tools/commands/subcommands.hpp"
#include "transport/base/text_file.hpp"

namespace madbind::tools {
namespace {

using inspect::link_load;
using inspect::route_loads;

struct routes_arguments : walk_arguments {
  std::optional<std::string> hosts;
  bool json = false;
  bool dot = false;
};

/// Of each kind, so that the summary fits a screen.
constexpr std::size_t most_lines = 4;

std::vector<inspect::port_ref> job_in(std::string given, const inspect::name_index& names) {
  if (given == "-") given = "/dev/stdin";
  std::error_code ignored;
  const bool is_file = std::filesystem::exists(given, ignored) && !std::filesystem::is_directory(given, ignored);
  result<std::vector<inspect::port_ref>> hosts =
      names.hosts_in(is_file ? base::plain_text(base::read_small_file(given)) : given);
  if (!hosts) {
    const bool may_be_path =
        !is_file && given.find_first_of("./") != std::string::npos && given.find_first_of(", [") == std::string::npos;
    throw std::runtime_error{fmt::format("{}: {}{}", is_file ? given : "--hosts", hosts.error().message(),
                                         may_be_path ? ", and there is no such file" : "")};
  }
  if (hosts->size() == 1)
    throw std::runtime_error{"--hosts names only " + names.list_of(*hosts) + ", and a route needs two"};
  return std::move(*hosts);
}

double rounded(double value, double scale) { return std::round(value * scale) / scale; }

class load_report {
public:
  load_report(const inspect::snapshot& fabric, const inspect::name_index& names, const route_loads& loads,
              const link_health& health)
      : fabric_{fabric},
        names_{names},
        loads_{loads},
        health_{health},
        trunks_{loads.links.begin(), std::ranges::find(loads.links, false, &link_load::joins_switches)} {}

  void print_summary() const {
    if (fabric_.has(inspect::aspect::routes)) {
      print_text(
          fmt::format("{} hosts, {} pairs{}\n", loads_.hosts, pairs(),
                      loads_.pairs_without_route == 0
                          ? ""
                          : fmt::format("; not counted, for want of a known route: {}", loads_.pairs_without_route)));
      if (loads_.busiest_link_pairs != 0) print_busiest();
      if (!trunks_.empty()) print_idle();
      std::vector<std::string> hops;
      hops.reserve(loads_.routes_by_hops.size());
      for (const auto& [count, routes] : loads_.routes_by_hops)
        hops.push_back(fmt::format("{} for {} routes", count, routes));
      if (!hops.empty()) print_text(fmt::format("hops: {}\n", fmt::join(hops, ", ")));
    }
    print_cabling();
    for (const std::string& line : health_.remarks(most_lines)) print_text(line + '\n');
  }

  void print_json(std::span<const inspect::aspect> unchecked) const {
    const auto if_routed = [this](std::uint64_t value) {
      return fabric_.has(inspect::aspect::routes) ? cell{value} : cell{};
    };
    json_document out;
    out.value("hosts", loads_.hosts);
    out.value("pairs", pairs());
    out.value("pairs_without_route", if_routed(loads_.pairs_without_route));
    out.value("failed_routes", if_routed(loads_.failed_routes));
    out.value("busiest_link_pairs", if_routed(loads_.busiest_link_pairs));
    out.value("idle_links", if_routed(loads_.idle_links));
    const std::vector<std::pair<unsigned, std::uint64_t>> hops{loads_.routes_by_hops.begin(),
                                                               loads_.routes_by_hops.end()};
    out.array("hops", json_columns("hops", "routes"), hops.size(), [&hops](std::size_t index) {
      return std::vector<cell>{std::uint64_t{hops[index].first}, hops[index].second};
    });
    out.array("thin_leaves", json_columns("node_guid", "description", "uplinks", "usual_uplinks"),
              loads_.thin_leaves.size(), [this](std::size_t index) -> std::vector<cell> {
                const route_loads::thin_leaf& leaf = loads_.thin_leaves[index];
                const inspect::snapshot::node& node = fabric_.nodes[leaf.node];
                return {guid_cell(node), node.description, shown(leaf.uplinks), shown(leaf.usual_uplinks)};
              });
    out.array("stray_adapters",
              json_columns("node_guid", "description", "port", "leaf_guid", "leaf_description", "leaf_port", "rail"),
              loads_.stray_adapters.size(), [this](std::size_t index) {
                std::vector<cell> row = end_cells(loads_.stray_adapters[index].port);
                row.emplace_back(loads_.stray_adapters[index].rail);
                return row;
              });
    out.array("links",
              json_columns("from_guid", "from_description", "from_port", "to_guid", "to_description", "to_port",
                           "joins_switches", "rate", "pairs", "routes", "even_share", "due_rate", "errors"),
              loads_.links.size(), [this](std::size_t index) {
                const link_load& link = loads_.links[index];
                std::vector<cell> row = end_cells(link.exit);
                row.insert(row.end(), {link.joins_switches, rate_cell(fabric_.at(link.exit).rate), link.pairs,
                                       link.routes, rounded(link.even_share, 100),
                                       rate_cell(health_.due_rate(link.exit)), health_.errors_at(link.exit)});
                return row;
              });
    out.value("not_checked", names_of(unchecked));
    out.finish();
  }

private:
  [[nodiscard]] std::uint64_t pairs() const { return (loads_.hosts * loads_.hosts) - loads_.hosts; }
  static cell rate_cell(std::optional<link_rate> rate) { return rate ? cell{to_string(*rate)} : cell{}; }

  [[nodiscard]] std::vector<cell> end_cells(inspect::port_ref exit) const {
    std::vector<cell> row = port_cells(fabric_, exit);
    std::ranges::move(port_cells(fabric_, fabric_.at(exit).peer), std::back_inserter(row));
    return row;
  }

  [[nodiscard]] std::string end_text(inspect::port_ref end) const {
    return fmt::format("{}[{}]", names_.name_of(end.node), end.number);
  }

  static std::string pairs_text(const link_load& link) {
    return fmt::format("{} pair{}", link.pairs, link.pairs == 1 ? "" : "s");
  }

  static std::string against_share(const link_load& link) {
    if (link.even_share == 0) return "though it is on no shortest path";
    return fmt::format("{:.2f} times its even share", static_cast<double>(link.routes) / link.even_share);
  }

  void print_busiest() const {
    std::uint64_t all_routes = 0;
    for (const auto& [hops, routes] : loads_.routes_by_hops) all_routes += routes;
    const bool has_more_routes = all_routes > pairs() - loads_.pairs_without_route;
    const std::array<column, 6> columns{{{"", "FROM"},
                                         {"", "TO"},
                                         {"", "RATE"},
                                         {"", "PAIRS"},
                                         {"", has_more_routes ? "ROUTES" : ""},
                                         {"", "EVEN SHARE"}}};
    const auto used = static_cast<std::size_t>(std::ranges::find(trunks_, 0U, &link_load::routes) - trunks_.begin());
    const std::span<const link_load> top = trunks_.first(std::min(used, most_lines));
    print_table(columns, top.size(), [&](std::size_t index) -> std::vector<cell> {
      const link_load& link = top[index];
      return {end_text(link.exit),
              end_text(fabric_.at(link.exit).peer),
              rate_cell(fabric_.at(link.exit).rate),
              link.pairs,
              link.routes,
              fmt::format("{:>10.1f}", link.even_share)};
    });
    const auto equals = std::ranges::count_if(trunks_, [this](const link_load& link) {
      return link.routes == trunks_[0].routes && fabric_.at(link.exit).rate == fabric_.at(trunks_[0].exit).rate;
    });
    print_text(fmt::format("busiest: {}, {}{}\n", pairs_text(trunks_[0]), against_share(trunks_[0]),
                           equals == 1 ? "" : fmt::format("; {} directions are as busy", equals)));
    // A link that the cabling makes busy would hide one that the routes make so.
    const auto excess = [this](const link_load& link) {
      const double over = static_cast<double>(link.routes) - link.even_share;
      return over > link.even_share / 4 ? over / gigabits(fabric_.at(link.exit).rate.value_or(link_rate{})) : 0;
    };
    const link_load& worst = *std::ranges::max_element(trunks_, {}, excess);
    if (&worst != trunks_.data() && excess(worst) > 1.25 * excess(trunks_[0])) {
      print_text(fmt::format("most above its share: {} to {} has {}, {}\n", end_text(worst.exit),
                             end_text(fabric_.at(worst.exit).peer), pairs_text(worst), against_share(worst)));
    }
  }

  void print_idle() const {
    // A job has no use for most links, so only those on its shortest paths are worth a word.
    std::size_t wasted = 0;
    std::map<inspect::node_index, std::pair<bool, bool>> has_share_and_load;
    for (const link_load& link : loads_.links) {
      if (link.joins_switches && link.pairs == 0 && link.even_share > 0) ++wasted;
      has_share_and_load[link.exit.node].first |= link.even_share > 0;
      has_share_and_load[link.exit.node].second |= link.pairs != 0;
    }
    for (const inspect::gap& missing : fabric_.gaps) {
      if (missing.what == inspect::gap::subject::routes) has_share_and_load.erase(missing.at.node);
    }
    std::vector<inspect::port_ref> unused;
    for (const auto& [node, has] : has_share_and_load) {
      if (has.first && !has.second) unused.push_back({node, 0});
    }
    print_text(fmt::format("idle: {} of the {} directions between switches{}{}\n", loads_.idle_links, trunks_.size(),
                           wasted == loads_.idle_links ? "" : fmt::format(", {} of them on shortest paths", wasted),
                           unused.empty() ? "" : "; nothing goes through " + names_.list_of(unused)));
  }

  void print_cabling() const {
    std::map<std::pair<unsigned, unsigned>, std::vector<inspect::port_ref>> thin;
    for (const route_loads::thin_leaf& leaf : loads_.thin_leaves)
      thin[{leaf.uplinks, leaf.usual_uplinks}].push_back({leaf.node, 0});
    std::size_t left = loads_.thin_leaves.size();
    for (std::size_t line = 0; const auto& [counts, leaves] : thin) {
      if (line++ == most_lines) break;
      print_text(fmt::format("fewer uplinks: {} at {}, where most leaves have {}\n", counts.first,
                             names_.list_of(leaves), counts.second));
      left -= leaves.size();
    }
    if (left != 0) print_text(fmt::format("fewer uplinks: {} more\n", left));
    const std::span<const route_loads::stray_adapter> strays = loads_.stray_adapters;
    for (const route_loads::stray_adapter& next : strays.first(std::min(strays.size(), most_lines))) {
      print_text(fmt::format("wrong rail: {} is on {}, where the other servers have {}\n",
                             names_.name_of(next.port.node), end_text(fabric_.at(next.port).peer),
                             base::printable(next.rail)));
    }
    if (strays.size() > most_lines) print_text(fmt::format("wrong rail: {} more\n", strays.size() - most_lines));
  }

  const inspect::snapshot& fabric_;
  const inspect::name_index& names_;
  const route_loads& loads_;
  const link_health& health_;
  std::span<const link_load> trunks_;  ///< The links between switches, from the busiest.
};

int report_routes(const routes_arguments& given) {
  examined_fabric seen{given, given.hosts.has_value()};
  const inspect::snapshot& fabric = seen.fabric;
  bool is_complete = say_gaps(fabric);
  const inspect::name_index names{fabric};
  const route_loads loads =
      loads_of(fabric, given.hosts ? job_in(*given.hosts, names) : std::vector<inspect::port_ref>{});
  std::vector<inspect::port_ref> crossed;
  for (const link_load& link : loads.links) {
    if (link.pairs != 0) crossed.push_back(link.exit);
  }
  const link_health health = seen.health_of(crossed);
  std::vector<inspect::aspect> unchecked = not_checked(fabric);
  using enum inspect::aspect;
  std::erase_if(unchecked, [](inspect::aspect side) { return side != routes && side != adaptive_routing; });

  const load_report report{fabric, names, loads, health};
  if (given.json) {
    report.print_json(unchecked);
  } else if (!given.dot) {
    report.print_summary();
  } else if (fabric.has(routes)) {
    print_text(picture_of_loads(fabric, loads, health));
  }
  finish_output();
  if (!fabric.has(routes)) {
    throw std::runtime_error{
        fmt::format("{} has no forwarding tables; give them with --tables, or let opensm route a copy: madbind run "
                    "--fabric {} --sm -- madbind routes",
                    given.saved, base::shell_word(given.saved))};
  }
  is_complete = health.say_unread() && is_complete;
  say_not_checked(unchecked);
  if (loads.pairs_without_route != 0)
    say(fmt::format("{} of the pairs have no known route, and are not counted; madbind audit says why",
                    loads.pairs_without_route));
  if (loads.failed_routes != 0)
    say(fmt::format("{} of the routes fail, though their pairs have others; madbind audit says why",
                    loads.failed_routes));
  return is_complete && loads.pairs_without_route == 0 && loads.failed_routes == 0 ? 0 : 1;
}

}  // namespace

void add_routes(command& top) {
  command own = top.add("routes", "Show how the routes between hosts load the links",
                        "madbind routes\nmadbind routes --hosts 'gpu[01-16]'\nmadbind routes --saved today.fabric "
                        "--dot | dot -Tsvg >load.svg");
  auto& given = own.performs<routes_arguments>(report_routes);
  own.checked("--hosts", "LIST",
              "Only the routes of a job: names or ranges such as gpu[01-16] between commas, or a file of them",
              "the hosts of a job", [&given](const std::string& text) {
                given.hosts = text;
                return !text.empty();
              });
  const option json = own.flag("--json", "Print one object, with an array of all links", given.json);
  own.flag("--dot", "Print a picture for Graphviz", given.dot).excludes(json);
  add_saved(own, given);
  add_node_name_map(own, given.names);
  add_walk_options(own, given);
}

}  // namespace madbind::tools
