#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <chrono>
#include <functional>
#include <limits>
#include <span>
#include <sstream>

#include <madbind/text.hpp>

#include "tools/commands.hpp"
#include "tools/output.hpp"
#include "transport/support/text.hpp"

namespace madbind::tools {
namespace {

using action = std::function<int()>;

/// Adds an option whose text `take` either stores or turns down, in which case the user is told what is `wanted`.
CLI::Option* add_checked(CLI::App& to, const std::string& name, const std::string& kind, const std::string& help,
                         const std::string& wanted, const std::function<bool(const std::string&)>& take) {
  const auto check = [name, wanted, take](const std::string& text) {
    if (!take(text)) throw usage_error{fmt::format("{} takes {}, not {}", name, wanted, support::quote(text))};
  };
  return to.add_option_function<std::string>(name, check, help)->type_name(kind);
}

// CLI11's own conversion takes "-1" and "010" for numbers that nobody meant.
template <class Number, class Store>
CLI::Option* add_number(CLI::App& to, const std::string& name, const std::string& kind, const std::string& help,
                        Number least, Store store) {
  const std::string wanted = fmt::format("a whole number from {} to {}", least, std::numeric_limits<Number>::max());
  return add_checked(to, name, kind, help, wanted, [least, store](const std::string& text) {
    const auto number = support::parse_number<Number>(text);
    if (number && *number >= least) store(*number);
    return number && *number >= least;
  });
}

CLI::Option* add_lid(CLI::App& to, const std::string& name, const std::string& help, std::optional<lid>& into) {
  return add_checked(to, name, "LID", help, "a unicast LID, from 1 to 49151 (0xbfff)",
                     [&into](const std::string& text) {
                       into = parse_lid(text);
                       return into && is_unicast(*into);
                     });
}

CLI::Option* add_probability(CLI::App& to, const std::string& name, const std::string& help,
                             std::optional<double>& into) {
  return add_checked(to, name, "P", help, "a probability from 0 to 1, such as 0.02", [&into](const std::string& text) {
    double value = -1;
    const auto [stop, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    into = value;
    return problem == std::errc{} && stop == text.data() + text.size() && value >= 0 && value <= 1;
  });
}

CLI::Option* add_text(CLI::App& to, const std::string& name, const std::string& kind, const std::string& help,
                      std::string& into) {
  // An empty value is usually an unset shell variable, and must not pass for "the default".
  return add_checked(to, name, kind, help, "a value",
                     [&into](const std::string& text) { return !(into = text).empty(); });
}

void add_port_options(CLI::App& to, port_arguments& into) {
  const std::string group = "Port";
  const auto take_transports = [&into](const std::string& text) {
    into.vendor.transport = text;
    std::istringstream names{text + ','};
    for (std::string name; text != "auto" && std::getline(names, name, ',');) {
      if (name != "umad" && name != "verbs" && name != "sim") return false;
    }
    return true;
  };
  add_checked(to, "--transport", "NAME",
              "auto (the default), umad, verbs or sim; or several in order, as in verbs,umad",
              "auto, umad, verbs or sim", take_transports)
      ->group(group);
  to.add_flag("--kernel-rmpp", into.vendor.kernel_rmpp, "With umad, leave RMPP to the kernel")->group(group);
  add_text(to, "--device", "NAME", "The local device", into.vendor.device)->group(group);
  add_checked(to, "--port", "PORT", "The local port's number or GUID", "a port number or a GUID",
              [&into](const std::string& text) {
                into.vendor.port_number = support::parse_digits<std::uint8_t>(text);
                if (!into.vendor.port_number) into.vendor.port = parse_guid(text).value_or(guid{});
                return into.vendor.port_number || into.vendor.port != guid{};
              })
      ->group(group);
  add_number(to, "--timeout", "MS", "The wait for a reply; it doubles with each retry", 1U,
             [&into](unsigned milliseconds) { into.requests.timeout = std::chrono::milliseconds{milliseconds}; })
      ->group(group);
  add_number(to, "--retries", "N", "How often a request is repeated", 0U, [&into](unsigned count) {
    into.requests.retries = count;
  })->group(group);
}

/// The arguments that the subcommand's options fill in, and that `job` gets if it is the one chosen.
template <class Arguments>
Arguments& performs(CLI::App& subcommand, int (*job)(const Arguments&), action& chosen) {
  const auto arguments = std::make_shared<Arguments>();
  subcommand.callback([arguments, job, &chosen] { chosen = [arguments, job] { return job(*arguments); }; });
  return *arguments;
}

void add_run(CLI::App& app, action& chosen, std::vector<std::string> command) {
  CLI::App& run_app = *app.add_subcommand("run", "Run an unmodified program, and its children, on madbind");
  run_app.footer("The command follows --, as in:\n  madbind run --fabric fat-tree:648 --sm -- madbind sa nodes");
  run_arguments& given = performs(run_app, run, chosen);
  given.command = std::move(command);
  add_text(run_app, "--fabric", "SPEC",
           "Start a private fabric from a topology file or a generator such as fat-tree:648. Without it: the "
           "enclosing run's fabric, or else a small fat tree",
           given.fabric);
  add_text(run_app, "--node", "NODE",
           "Attach at this name, description or GUID. Default: the file's vantage point, else its first CA",
           given.node);
  CLI::Option* sm =
      run_app.add_flag("--sm", given.sm, "First start opensm at the default node, and wait until the subnet is up");
  add_text(run_app, "--sm-log", "FILE", "Keep opensm's log", given.sm_log)->needs(sm);
  run_app.add_option("--sm-arg", given.sm_arguments, "Pass an option to opensm; may be repeated")
      ->type_name("ARG")
      ->allow_extra_args(false)
      ->needs(sm);
  add_probability(run_app, "--loss", "Drop each packet with this probability; with --sm, once the subnet is up",
                  given.loss);
  add_number(run_app, "--seed", "N", "Decides which packets are dropped", std::uint64_t{0},
             [&given](std::uint64_t seed) { given.seed = seed; });
  add_checked(run_app, "--transport", "NAME",
              "umad: no fabric; only libosmvendor is replaced, and it uses the machine's own ports", "umad or sim",
              [&given](const std::string& text) {
                given.on_umad = text == "umad";
                return given.on_umad || text == "sim";
              });
  run_app.add_flag("--embedded", given.embedded,
                   "Put the fabric inside the command's own process: fastest, for one program");
}

void add_sa(CLI::App& app, action& chosen) {
  CLI::App& sa = *app.add_subcommand("sa", "Print a table of the subnet administrator's");
  sa.require_subcommand(1)->footer("Example:\n  madbind sa nodes --json");
  const auto add_table = [&](const std::string& name, const std::string& help, const std::string& example,
                             int (*job)(const sa_arguments&)) {
    CLI::App& table = *sa.add_subcommand(name, help)->footer("Example:\n  " + example);
    sa_arguments& given = performs(table, job, chosen);
    table.add_flag("--json", given.json, "Print one array, with an object for each record");
    add_port_options(table, given.port);
    return std::pair{&table, &given};
  };
  add_table("nodes", "A record for each port of a CA or router, and for each switch", "madbind sa nodes --json",
            sa_nodes);
  const auto [paths, filter] =
      add_table("paths", "The paths between all ports, or some", "madbind sa paths --slid 1 --dlid 7", sa_paths);
  add_lid(*paths, "--slid", "Only paths from this LID", filter->source);
  add_lid(*paths, "--dlid", "Only paths to this LID", filter->destination);
}

void add_ports(CLI::App& app, action& chosen) {
  CLI::App& ports_app = *app.add_subcommand("ports", "List the local ports by transport, and why any cannot be used");
  ports_app.footer("Example:\n  madbind ports --transport umad --json");
  ports_arguments& given = performs(ports_app, ports, chosen);
  ports_app.add_flag("--json", given.json, "Print one array, with an object for each port and transport");
  add_port_options(ports_app, given.port);
}

void add_echo(CLI::App& app, action& chosen) {
  CLI::App& echo_app = *app.add_subcommand("echo", "Test a path with a message of any size");
  echo_app.footer("Example, on two nodes:\n  madbind echo --serve\n  madbind echo 7 --size 1000000");
  echo_arguments& given = performs(echo_app, echo, chosen);
  add_checked(echo_app, "DEST", "", "The server's LID or GID", "a unicast LID or a GID",
              [&given](const std::string& text) {
                given.to_lid = parse_lid(text);
                given.to_gid = parse_gid(text);
                return given.to_gid || (given.to_lid && is_unicast(*given.to_lid));
              });
  CLI::Option* serve = echo_app.add_flag("--serve", given.serve, "Answer until stopped; prints ready once it does");
  add_number(echo_app, "--size", "N", "The bytes to send. Default: 64", std::size_t{0}, [&given](std::size_t size) {
    given.size = size;
  })->excludes(serve);
  add_checked(echo_app, "--qp", "N", "The queue pair of a server on verbs. Default: 1", "a number of 24 bits",
              [&given](const std::string& text) {
                given.qp = queue_pair{support::parse_number<std::uint32_t>(text).value_or(0)};
                return given.qp > queue_pair{0} && given.qp < queue_pair{0xffffff};
              })
      ->excludes(serve);
  add_port_options(echo_app, given.port);
}

int dispatch(std::span<char*> words) {
  // What follows -- is another program's command line, and none of CLI11's business.
  const bool runs = words.size() > 1 && std::string_view{words[1]} == "run";
  const auto dashes = runs ? std::ranges::find(words, std::string_view{"--"}) : words.end();

  CLI::App app{"InfiniBand management datagrams: tools, and a simulated fabric to run programs on.", "madbind"};
  app.set_version_flag("--version", "madbind " MADBIND_VERSION);
  app.require_subcommand(1);
  action chosen;
  add_run(app, chosen, {dashes == words.end() ? dashes : dashes + 1, words.end()});
  add_ports(app, chosen);
  add_sa(app, chosen);
  add_echo(app, chosen);
  try {
    app.parse(static_cast<int>(dashes - words.begin()), words.data());
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& mistake) {
    std::string path = "madbind";
    const CLI::App* last = &app;
    for (; !last->get_subcommands().empty(); last = last->get_subcommands().front()) {
      path += ' ' + last->get_subcommands().front()->get_name();
    }
    const std::vector<std::string> strays = app.remaining(true);
    std::string cause = strays.empty() ? mistake.what() : support::quote(strays.front()) + " was not expected";
    if (runs && !strays.empty() && dashes == words.end()) cause += "; the command to run goes after --";
    throw usage_error{fmt::format("{} (see {} --help)", cause, path)};
  }
  const int code = chosen();
  finish_output();
  return code;
}

}  // namespace

int run_command_line(int argc, char** argv) noexcept {
  try {
    return dispatch({argv, static_cast<std::size_t>(argc)});
  } catch (const usage_error& mistake) {
    say(mistake.what());
    return 2;
  } catch (const std::exception& problem) {
    say(problem.what());
    return 1;
  }
}

}  // namespace madbind::tools
