#include <algorithm>
#include <array>

#include <madbind/survey.hpp>
#include <madbind/text.hpp>

#include "tools/cli/common_options.hpp"
#include "tools/cli/json.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/record_text.hpp"
#include "tools/commands/subcommands.hpp"

namespace madbind::tools {
namespace {

struct ports_arguments {
  port_arguments port;
  bool json = false;
};

std::string offers(const capabilities& has) {
  std::string text;
  for (const auto& [present, name] :
       {std::pair{has.qp0, "qp0"}, {has.qp1, "qp1"}, {has.private_qp, "private_qp"}, {has.multicast, "multicast"}}) {
    if (present) text.append(text.empty() ? "" : ",").append(name);
  }
  return text;
}

std::vector<cell> row_of(const survey_entry& entry) {
  const cell problem = entry.problem ? cell{entry.problem->message()} : cell{};
  if (!entry.port) return {entry.transport, {}, {}, {}, {}, {}, {}, {}, {}, {}, false, problem};
  const port_info& port = *entry.port;
  return {entry.transport,
          port.device,
          std::uint64_t{port.number},
          to_string(port.guid),
          to_string(port.gid),
          std::string{port.link_layer == link_layer::ethernet ? "ethernet" : "infiniband"},
          shown(port.state),
          std::uint64_t{raw(port.lid)},
          std::uint64_t{raw(port.sm_lid)},
          offers(entry.capabilities),
          !entry.problem,
          problem};
}

int ports(const ports_arguments& given) {
  constexpr std::array<column, 12> columns{{{"transport", "TRANSPORT"},
                                            {"device", "DEVICE"},
                                            {"port", "PORT"},
                                            {"guid", "GUID"},
                                            {"gid", ""},
                                            {"link_layer", "LINK"},
                                            {"state", "STATE"},
                                            {"lid", "LID"},
                                            {"sm_lid", "SM LID"},
                                            {"capabilities", "OFFERS"},
                                            {"usable", ""},
                                            {"problem", "PROBLEM"}}};
  const std::vector<survey_entry> entries = survey(given.port.vendor).value();
  (given.json ? print_json_array : print_table)(columns, entries.size(),
                                                [&entries](std::size_t index) { return row_of(entries[index]); });
  if (std::ranges::any_of(entries, [](const survey_entry& entry) { return !entry.problem; })) return 0;
  finish_output();
  say(entries.empty() ? "no port fits --device and --port"
                      : "no port is usable. For a simulated fabric, put `madbind run --` in front of the command");
  return 1;
}

}  // namespace

void add_ports(command& top) {
  command own = top.add("ports", "List the local ports by transport, and why any cannot be used",
                        "madbind ports --transport umad --json");
  auto& given = own.performs<ports_arguments>(ports);
  own.flag("--json", "Print one array, with an object for each port and transport", given.json);
  add_port_options(own, given.port);
}

}  // namespace madbind::tools
