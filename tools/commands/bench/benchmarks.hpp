// One run of each benchmark. Each checks its result, and throws if that is wrong.
#pragma once

#include <string_view>
#include <vector>

namespace madbind::tools {

struct figure {
  std::string_view name;
  double value;
  std::string_view unit;
};
using figures = std::vector<figure>;

figures measure_round_trips();
figures measure_pending();
figures measure_rmpp();
figures measure_rmpp_with_loss();
figures measure_resolver();
figures measure_living_hosts();

}  // namespace madbind::tools
