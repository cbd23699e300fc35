#include <algorithm>
#include <array>
#include <cmath>

#include "tools/cli/json.hpp"
#include "tools/cli/output.hpp"
#include "tools/commands/bench/benchmarks.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct bench_arguments {
  std::vector<std::string> names;
  unsigned rounds = 3;
  bool json = false;
};

struct benchmark {
  std::string_view name;
  figures (*measure)();
};

constexpr std::array<benchmark, 6> benchmarks{{{"round-trips", measure_round_trips},
                                               {"pending", measure_pending},
                                               {"rmpp", measure_rmpp},
                                               {"rmpp-loss", measure_rmpp_with_loss},
                                               {"resolver", measure_resolver},
                                               {"hosts", measure_living_hosts}}};

figures medians_of(const benchmark& chosen, unsigned rounds) {
  std::vector<figures> runs;
  while (runs.size() < rounds) runs.push_back(chosen.measure());
  figures medians = runs.front();
  for (std::size_t index = 0; index < medians.size(); ++index) {
    std::ranges::sort(runs, {}, [index](const figures& run) { return run[index].value; });
    medians[index].value = std::round(runs[rounds / 2][index].value * 1000) / 1000;
  }
  return medians;
}

int bench(const bench_arguments& given) {
  for (const std::string& name : given.names) {
    if (std::ranges::find(benchmarks, name, &benchmark::name) == benchmarks.end())
      throw usage_error{"there is no benchmark " + base::quote(name) + " (see madbind bench --help)"};
  }
  std::vector<std::vector<cell>> rows;
  for (const benchmark& next : benchmarks) {
    if (!given.names.empty() && std::ranges::find(given.names, next.name) == given.names.end()) continue;
    say(std::string{"measuring "}.append(next.name));
    for (const figure& one : medians_of(next, given.rounds))
      rows.push_back({std::string{next.name}, std::string{one.name}, one.value, std::string{one.unit}});
  }
  constexpr std::array<column, 4> columns{
      {{"benchmark", "BENCHMARK"}, {"figure", "FIGURE"}, {"value", "MEDIAN"}, {"unit", "UNIT"}}};
  (given.json ? print_json_array : print_table)(columns, rows.size(),
                                                [&rows](std::size_t index) { return rows[index]; });
  return 0;
}

}  // namespace

void add_bench(command& top) {
  command own =
      top.add("bench", "Measure the library, on a fabric inside this process", "madbind bench round-trips rmpp");
  auto& given = own.performs<bench_arguments>(bench);
  own.texts("NAME", "", "round-trips, pending, rmpp, rmpp-loss or resolver. Default: all", given.names);
  own.number<unsigned>("--rounds", "N", "The runs that each median is of. Default: 3", given.rounds, 1, 1000);
  own.flag("--json", "Print one array, with an object for each figure", given.json);
}

}  // namespace madbind::tools
