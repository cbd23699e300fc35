// Options that several subcommands take.
#pragma once

#include <optional>
#include <string>

#include <madbind/options.hpp>
#include <madbind/sim.hpp>

#include "tools/command.hpp"

namespace madbind::tools {

struct port_arguments {
  vendor_options vendor;
  request_options requests;
};

void add_port_options(command& to, port_arguments& into);

option add_lid(command& to, const std::string& name, const std::string& help, std::optional<lid>& into);

option add_attach(command& to, std::string& into);
/// The fabric that --attach names, or else that of the enclosing run.
sim::fabric running_fabric(const std::string& attach);

}  // namespace madbind::tools
