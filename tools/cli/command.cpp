#include "tools/cli/command.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <span>
#include <sstream>

#include "tools/cli/output.hpp"

namespace madbind::tools {

option& option::required() {
  parsed_->required();
  return *this;
}

option& option::needs(option other) {
  parsed_->needs(other.parsed_);
  return *this;
}

option& option::excludes(option other) {
  parsed_->excludes(other.parsed_);
  return *this;
}

option& option::group(const std::string& heading) {
  parsed_->group(heading);
  return *this;
}

command command::add(const std::string& name, const std::string& help, const std::string& example) {
  std::string footer = "Example:";
  std::istringstream lines{example};
  for (std::string line; std::getline(lines, line);) footer.append("\n  ").append(line);
  CLI::App& added = *parser_->add_subcommand(name, help)->footer(footer)->require_subcommand(0, 0);
  parser_->require_subcommand(1);
  return {added, *chosen_};
}

void command::when_chosen(std::function<int()> job) {
  parser_->callback([chosen = chosen_, job = std::move(job)] { chosen->job = job; });
}

option command::flag(const std::string& name, const std::string& help, bool& into) {
  return option{parser_->add_flag(name, into, help)};
}

// Every value goes through here, since CLI11's own conversion takes "-1" and "010" for numbers that nobody meant.
option command::checked(const std::string& name, const std::string& kind, const std::string& help,
                        const std::string& wanted, const std::function<bool(const std::string&)>& take) {
  const auto check = [name, wanted, take](const std::string& text) {
    if (!take(text)) throw usage_error{fmt::format("{} takes {}, not {}", name, wanted, base::quote(text))};
  };
  return option{parser_->add_option_function<std::string>(name, check, help)->type_name(kind)};
}

option command::text(const std::string& name, const std::string& kind, const std::string& help, std::string& into) {
  // An empty value is usually an unset shell variable, and must not pass for "the default".
  return checked(name, kind, help, "a value", [&into](const std::string& given) { return !(into = given).empty(); });
}

option command::texts(const std::string& name, const std::string& kind, const std::string& help,
                      std::vector<std::string>& into) {
  return option{parser_->add_option(name, into, help)->type_name(kind)->allow_extra_args(!name.starts_with('-'))};
}

option command::probability(const std::string& name, const std::string& help, std::optional<double>& into) {
  return checked(name, name.starts_with('-') ? "P" : "", help, "a probability from 0 to 1, such as 0.02",
                 [&into](const std::string& given) {
                   double value = -1;
                   const auto [stop, problem] = std::from_chars(given.data(), given.data() + given.size(), value);
                   into = value;
                   return problem == std::errc{} && stop == given.data() + given.size() && value >= 0 && value <= 1;
                 });
}

namespace {

void set_up(CLI::App& app, command::invocation& chosen, void (*declare)(command&)) {
  app.name("madbind")->description(
      "InfiniBand management datagrams: tools, and a simulated fabric to run programs on.");
  app.set_version_flag("--version", "madbind " MADBIND_VERSION);
  command top{app, chosen};
  declare(top);
}

int dispatch(std::span<char*> words, void (*declare)(command&)) {
  // What follows -- is another program's command line, and none of CLI11's business.
  const bool runs = words.size() > 1 && std::string_view{words[1]} == "run";
  const auto dashes = runs ? std::ranges::find(words, std::string_view{"--"}) : words.end();

  CLI::App app;
  command::invocation chosen{{}, {dashes == words.end() ? dashes : dashes + 1, words.end()}};
  set_up(app, chosen, declare);
  try {
    app.parse(static_cast<int>(dashes - words.begin()), words.data());
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    print_text(text.str());
    finish_output();
    return 0;
  } catch (const CLI::ParseError& mistake) {
    std::string path = "madbind";
    const CLI::App* last = &app;
    for (; !last->get_subcommands().empty(); last = last->get_subcommands().front()) {
      path += ' ' + last->get_subcommands().front()->get_name();
    }
    const std::vector<std::string> strays = app.remaining(true);
    std::string cause = strays.empty() ? mistake.what() : base::quote(strays.front()) + " was not expected";
    if (runs && !strays.empty() && dashes == words.end()) cause += "; the command to run goes after --";
    throw usage_error{fmt::format("{} (see {} --help)", cause, path)};
  }
  const int code = chosen.job();
  finish_output();
  return code == 0 && has_said_failure() ? 1 : code;
}

// Or the first files that we open would take their numbers, and get our output. It stays an error to use them.
void hold_closed_standard_descriptors() noexcept {
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(standard, F_GETFD) < 0)
      ::open("/dev/null", (standard == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
  }
}

}  // namespace

std::string subcommands_in_roff(void (*declare)(command& top)) {
  CLI::App app;
  command::invocation unused;
  set_up(app, unused, declare);
  return roff_for_subcommands(app);
}

int run_command_line(int argc, char** argv, void (*declare)(command& top)) noexcept {
  hold_closed_standard_descriptors();
  try {
    return dispatch({argv, static_cast<std::size_t>(argc)}, declare);
  } catch (const usage_error& mistake) {
    say(mistake.what());
    return 2;
  } catch (const std::bad_alloc&) {
    say("out of memory");
    return 1;
  } catch (const std::exception& problem) {
    say(problem.what());
    return 1;
  }
}

}  // namespace madbind::tools
