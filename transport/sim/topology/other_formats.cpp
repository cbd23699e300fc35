#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "transport/base/line_cursor.hpp"
#include "transport/base/text.hpp"
#include "transport/sim/topology/read.hpp"

namespace madbind::sim {
namespace {

struct other_format {
  std::array<std::string_view, 2> marks;  ///< One line has both, in this order.
  std::string_view name;
  std::string_view remedy;
};

constexpr std::string_view from_fabric = "give the output of ibnetdiscover or madbind discover on that fabric instead";
constexpr std::string_view from_plan =
    "write it as a CSV table of cables or an ibsim net file instead, or give the output of ibnetdiscover or madbind "
    "discover";

constexpr std::string_view from_ibdiagnet = "give ibdiagnet2.db_csv, .lst or .ibnetdiscover of the same run instead";
constexpr std::string_view as_tables = "give it with --tables instead, beside a topology of the same time";

constexpr std::array<other_format, 13> other_formats{{
    {{"==(", ")==>"}, "the output of iblinkinfo", from_fabric},
    {{"ib#", "neighbor guid"}, "a net_dump of ibdiagnet2", from_ibdiagnet},
    {{"switchname=", ""}, "Slurm's topology.conf", from_plan},
    {{"unicast lids", "of switch"}, "a dump of forwarding tables", as_tables},
    {{"multicast mlids", "of switch"}, "a dump of forwarding tables", as_tables},
    {{"dump_ucast_routes", ""}, "a dump of forwarding tables", as_tables},
    {{"lid ", ": out port"}, "a dump of forwarding tables", as_tables},
    {{"file was automatically generated", "ibdiag"}, "another file of ibdiagnet2", from_ibdiagnet},
    {{": 0x", " ports "}, "a list of ibnodes, ibhosts or ibswitches, which has no cables", from_fabric},
    {{"\"vantage\"", ":"}, "the JSON of madbind discover", "give its output without --json instead"},
    {{"\"node_guid\"", ":"}, "JSON", from_fabric},
    {{"graph ", "{"}, "a picture for Graphviz", from_fabric},
    {{"p", "-> "}, "an ibdm topology, as ibdiagnet -t and ibtopodiff take", from_plan},
}};

bool has_marks(std::string_view line, const other_format& format) noexcept {
  const std::size_t first = line.find(format.marks[0]);
  return first != base::absent && line.find(format.marks[1], first) != base::absent;
}

}  // namespace

std::optional<std::string> explain_other_format(std::string_view text) {
  const std::string start = base::in_lower_case(text.substr(0, bytes_that_tell_a_format));
  const auto* found = std::ranges::find_if(other_formats, [&start](const other_format& format) {
    bool fits = false;
    base::for_each_line(start, {}, [&](const base::line_cursor& line) {
      fits = fits || (!line.rest().starts_with("dr path") && has_marks(line.rest(), format));
    });
    return fits;
  });
  if (found == other_formats.end()) return std::nullopt;
  return fmt::format("this looks like {}, which madbind does not read as a topology; {}", found->name, found->remedy);
}

}  // namespace madbind::sim
