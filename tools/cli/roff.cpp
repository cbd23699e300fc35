#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "tools/cli/command.hpp"

namespace madbind::tools {
namespace {

/// Text that roff prints as it is, whatever its lines start with.
std::string roff_text(std::string text) {
  boost::replace_all(text, "\\", "\\e");
  boost::replace_all(text, "-", "\\-");
  boost::replace_all(text, "'", "\\(aq");
  boost::replace_all(text, "\n", "\n\\&");
  return "\\&" + text;
}

std::string roff_for_option(const CLI::Option& option) {
  std::string label = fmt::format("\\fB{}\\fR", roff_text(option.get_name()));
  if (option.nonpositional() && option.get_items_expected_max() > 0) {
    label += fmt::format(" \\fI{}\\fR", roff_text(option.get_type_name()));
  }
  if (option.get_required()) label += " (required)";
  return fmt::format(".TP\n{}\n{}\n", label, roff_text(option.get_description()));
}

void append_subcommands(std::string& page, const CLI::App& parent, const std::string& path) {
  for (const CLI::App* next : parent.get_subcommands({})) {
    const std::string name = path + ' ' + next->get_name();
    page += fmt::format(".SS \"{}\"\n{}\n", roff_text(name), roff_text(next->get_description()));
    for (const CLI::Option* option : next->get_options()) {
      if (option != next->get_help_ptr()) page += roff_for_option(*option);
    }
    page += fmt::format(".PP\n.EX\n{}\n.EE\n", roff_text(next->get_footer()));
    append_subcommands(page, *next, name);
  }
}

}  // namespace

std::string roff_for_subcommands(const CLI::App& top) {
  std::string page;
  append_subcommands(page, top, top.get_name());
  return page;
}

}  // namespace madbind::tools
