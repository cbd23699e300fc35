// What `run` and `sim` share: a fabric of their own, and the environment that puts a program on one.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "tools/cli/command.hpp"
#include "tools/launch/subnet_manager.hpp"
#include "transport/sim/served/server.hpp"

namespace madbind::tools {

struct fabric_arguments {
  std::string spec;
  std::vector<std::string> tables;
  std::optional<double> loss;
  std::optional<std::uint64_t> seed;
  std::string capture;
  std::optional<std::int64_t> time_scale;
  sim::host_stack hosts = sim::host_stack::none;
  bool starts_up = false;
  bool checks_loops = false;
  bool embedded = false;
  bool keep_osmvendor = false;
  manager_arguments sm;
};

void add_fabric_options(command& to, fabric_arguments& into);

class fabric_host {
public:
  /// Throws if the fabric has no `node`.
  fabric_host(const fabric_arguments& given, const std::string& name, const std::string& node);

  void start_losing();
  /// Reports the losses, and as a failure that the capture is incomplete.
  void finish();

private:
  const fabric_arguments& given_;
  std::unique_ptr<sim::server> server_;
  std::uint64_t packets_before_loss_ = 0;
};

using variables = std::map<std::string, std::string>;

/// For a program at the default node of that running fabric. Throws if the fabric has no `node`.
variables environment_on_fabric(const std::string& name, bool keep_osmvendor, const std::string& node = {});
/// Throws if the fabric has no such server.
std::vector<base::adapter> adapters_of_server(const std::string& fabric_name, const std::string& server);
/// For a program that gets our libosmvendor over whatever libibumad it would have had.
variables environment_on_umad();

}  // namespace madbind::tools
