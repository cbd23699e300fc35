// The subcommands, and what each is asked to do. Only command_line.cpp knows how that is spelled.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include <madbind/options.hpp>

namespace madbind::tools {

/// Exits with 2. Any other exception exits with 1.
class usage_error : public std::runtime_error {
public:
  using runtime_error::runtime_error;
};

/// What every subcommand that opens a port takes.
struct port_arguments {
  vendor_options vendor;
  request_options requests;
};

struct run_arguments {
  std::string fabric;
  std::string node;
  bool sm = false;
  std::string sm_log;
  std::vector<std::string> sm_arguments;
  std::optional<double> loss;
  std::optional<std::uint64_t> seed;
  bool embedded = false;
  bool on_umad = false;
  std::vector<std::string> command;
};

struct sa_arguments {
  port_arguments port;
  bool json = false;
  std::optional<lid> source;
  std::optional<lid> destination;
};

struct ports_arguments {
  port_arguments port;
  bool json = false;
};

struct echo_arguments {
  port_arguments port;
  bool serve = false;
  std::optional<lid> to_lid;
  std::optional<gid> to_gid;
  queue_pair qp{1};
  std::size_t size = 64;
};

/// Each returns the exit code.
int run_command_line(int argc, char** argv) noexcept;
int run(const run_arguments& given);
int ports(const ports_arguments& given);
int echo(const echo_arguments& given);
int sa_nodes(const sa_arguments& given);
int sa_paths(const sa_arguments& given);

}  // namespace madbind::tools
