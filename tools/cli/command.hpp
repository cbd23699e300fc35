// How a subcommand declares its options. The parser is slow to compile, so it is kept out of this header.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "transport/base/text.hpp"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace madbind::tools {

/// Exits with 2. Any other exception exits with 1.
class usage_error : public std::runtime_error {
public:
  using runtime_error::runtime_error;
};

class option {
public:
  explicit option(CLI::Option* parsed) noexcept : parsed_{parsed} {}

  option& required();
  option& needs(option other);
  option& excludes(option other);
  option& group(const std::string& heading);

private:
  CLI::Option* parsed_;
};

/// A name without dashes is that of a positional argument. `kind` is the word for an option's value in the help.
class command {
public:
  struct invocation {
    std::function<int()> job;
    std::vector<std::string> after_dashes;  ///< Another program's command line.
  };

  command(CLI::App& parser, invocation& chosen) noexcept : parser_{&parser}, chosen_{&chosen} {}

  /// `example` has a command on each line.
  command add(const std::string& name, const std::string& help, const std::string& example);

  /// The arguments that the options fill in, and that `job` gets if this command is the one chosen.
  template <class Arguments, class Job>
  Arguments& performs(const Job& job) {
    const auto arguments = std::make_shared<Arguments>();
    when_chosen([arguments, job] { return job(*arguments); });
    return *arguments;
  }

  option flag(const std::string& name, const std::string& help, bool& into);
  /// `take` either stores the text or turns it down, in which case the user is told what is `wanted`.
  option checked(const std::string& name, const std::string& kind, const std::string& help, const std::string& wanted,
                 const std::function<bool(const std::string&)>& take);
  option text(const std::string& name, const std::string& kind, const std::string& help, std::string& into);
  option texts(const std::string& name, const std::string& kind, const std::string& help,
               std::vector<std::string>& into);
  option probability(const std::string& name, const std::string& help, std::optional<double>& into);

  /// `into` is a Value, or anything that can be made from one.
  template <class Number, class Value = Number, class Target>
  option number(const std::string& name, const std::string& kind, const std::string& help, Target& into,
                Number least = 0, Number most = std::numeric_limits<Number>::max()) {
    const std::string wanted = "a whole number from " + std::to_string(least) + " to " + std::to_string(most);
    return checked(name, kind, help, wanted, [&into, least, most](const std::string& given) {
      const auto value = base::parse_number<Number>(given);
      const Number number = value.value_or(0);
      into = Target(static_cast<Value>(number));
      return value && number >= least && number <= most;
    });
  }

  [[nodiscard]] const std::vector<std::string>& after_dashes() const noexcept { return chosen_->after_dashes; }

private:
  void when_chosen(std::function<int()> job);

  CLI::App* parser_;
  invocation* chosen_;
};

/// A subsection of a man page for each subcommand of `top`, at any depth.
std::string roff_for_subcommands(const CLI::App& top);
/// The part of the man page that has every subcommand and option.
std::string subcommands_in_roff(void (*declare)(command& top));

/// Returns the exit code.
int run_command_line(int argc, char** argv, void (*declare)(command& top)) noexcept;

}  // namespace madbind::tools
