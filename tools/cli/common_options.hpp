// Options that several subcommands take.
#pragma once

#include <optional>
#include <string>

#include <madbind/options.hpp>
#include <madbind/sim.hpp>
#include <madbind/vendor.hpp>

#include "tools/cli/command.hpp"

namespace madbind::tools {

struct port_arguments {
  vendor_options vendor;
  request_options requests;
  bool stats = false;
};

/// The vendor that the options ask for. With --stats, its counters go to stderr at the end.
class local_ports : public vendor {
public:
  explicit local_ports(const port_arguments& given, const executor_type& executor = {});
  local_ports(const local_ports&) = delete;
  local_ports& operator=(const local_ports&) = delete;
  ~local_ports();

private:
  bool stats_;
};

void add_port_options(command& to, port_arguments& into);

option add_sm_key(command& to, std::uint64_t& into);

/// A number of up to an hour, with the unit s, ms, us or ns, or with none.
std::optional<duration> parse_time(std::string_view text, duration usual_unit);

/// A time in ms, or with a unit.
option add_time(command& to, const std::string& name, const std::string& help, duration& into);

/// Puts the library's warnings on stderr.
void say_warnings(log_level level, std::string_view text);

option add_tables(command& to, std::vector<std::string>& into);

option add_attach(command& to, std::string& into);
/// The fabric that --attach names, or else that of the enclosing run.
sim::fabric running_fabric(const std::string& attach);

}  // namespace madbind::tools
