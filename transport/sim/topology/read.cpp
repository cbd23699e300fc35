#include "transport/sim/topology/read.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "transport/base/text.hpp"
#include "transport/base/text_file.hpp"
#include "transport/sim/topology/draft.hpp"
#include "transport/sim/topology/dumps.hpp"
#include "transport/sim/topology/ports_report.hpp"
#include "transport/sim/topology/record_reader.hpp"
#include "transport/sim/topology/saved_format.hpp"

namespace madbind::sim {
namespace {

// What opening a file counts as, so that small files that include each other many times still meet the limit soon.
constexpr std::size_t bytes_per_include = 4096;

result<std::string> read_file(const std::string& path, std::size_t most_bytes, const limits& bounds) {
  auto text = base::read_file(path, most_bytes);
  if (text) return text;
  const std::string cause =
      text.error().code().value() == EFBIG
          ? fmt::format("the topology has more than {} bytes (the limit topology_bytes)", bounds.topology_bytes)
          : text.error().message();
  return error{errc::bad_topology, fmt::format("{}: {}", base::printable(path), cause)};
}

class loader {
public:
  loader(const limits& bounds, extent as, const source_log& log)
      : bounds_{bounds}, log_{log}, bytes_left_{bounds.topology_bytes}, fabric_{bounds, as} {}

  topology load(std::string text, const std::string& name) {
    if (log_.record != nullptr) log_.record->push_back({name, text});
    bytes_left_ -= std::min(bytes_left_, text.size());
    text = as_plain_text(std::move(text), name);
    if (is_saved_fabric(text)) return topology_of(parse_saved(text, name, bounds_).value());
    const std::string_view start = std::string_view{text}.substr(0, bytes_that_tell_a_format);
    if (is_db_csv(start)) return read_db_csv(text, name, bounds_);
    if (is_subnet_list(start)) return read_subnet_list(text, name, bounds_);
    if (is_cable_plan(start)) return read_cable_plan(text, name, bounds_);
    const std::string_view whole = fabric_.keep(std::move(text));
    try {
      read(whole, name);
      report_.finish();
      records_.add_routers_of_chassis();
      if (fabric_.empty())
        reject({name, 1},
               "no nodes found; expected the output of ibnetdiscover or madbind save, an ibsim net file, an .lst or "
               "db_csv, or a table with the columns of a device and a port, twice");
    } catch (const failure&) {
      if (const auto other = fabric_.empty() && report_.empty() ? explain_other_format(whole) : std::nullopt)
        reject({name, 1}, *other);
      throw;
    }
    return fabric_.finish();
  }

private:
  void read(std::string_view text, const std::string& name) {
    std::string cut_off;
    for_each_line(text, fabric_.keep(name), [this, &cut_off](line_cursor line) {
      if (const std::size_t at = start_of_complaint(line.whole()); at != absent) {
        fabric_.warn(line.where(), "skipped, as it is not part of a topology: " + base::quote(line.whole().substr(at)));
        cut_off += line.whole().substr(0, at);
        return;
      }
      if (!cut_off.empty()) line = {fabric_.keep(std::exchange(cut_off, {}).append(line.whole())), line.where()};
      if (!report_.read(line)) records_.read(line);
    });
  }

  source_file fetch(std::string_view path, const source_line& where) {
    if (log_.replay) {
      if (log_.replay->empty()) reject(where, "this file has not been sent along");
      return std::exchange(*log_.replay, log_.replay->subspan(1)).front();
    }
    // ibsim looks in the working directory, so that is the second choice.
    std::string found = std::filesystem::path{where.file}.parent_path() / path;
    if (::access(found.c_str(), F_OK) != 0) found = path;
    auto text = read_file(found, bytes_left_, bounds_);
    if (!text) reject(where, "cannot include " + text.error().message());
    if (log_.record != nullptr) log_.record->push_back({found, *text});
    return {std::move(found), std::move(*text)};
  }

  void include(std::string_view path, const source_line& where) {
    if (depth_ == bounds_.include_depth) {
      reject(where, fmt::format("includes go more than {} deep (the limit include_depth); does a file include itself?",
                                bounds_.include_depth));
    }
    if (bytes_left_ < bytes_per_include) reject(where, "too much is included (the limit topology_bytes)");
    bytes_left_ -= bytes_per_include;
    source_file next = fetch(path, where);
    ++depth_;
    bytes_left_ -= std::min(bytes_left_, next.text.size());
    read(fabric_.keep(as_plain_text(std::move(next.text), next.name)), next.name);
    --depth_;
  }

  const limits& bounds_;
  source_log log_;
  std::size_t bytes_left_;
  std::size_t depth_ = 0;
  draft fabric_;
  ports_report report_{fabric_};
  record_reader records_{fabric_, [this](std::string_view path, const source_line& where) { include(path, where); }};
};

}  // namespace

std::string as_plain_text(std::string bytes, std::string_view file) {
  bytes = base::plain_text(std::move(bytes));
  if (bytes.starts_with("\x1f\x8b")) reject({file, 1}, "this is compressed; unpack it first");
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0"))
    reject({file, 1}, "this is a workbook or an archive; save the sheet as CSV, or unpack it, and give that instead");
  if (bytes.starts_with("\x2b\x83\xe7\x8f"))
    reject({file, 1}, "this is a cache of ibnetdiscover; give the output of ibnetdiscover --load-cache on it instead");
  if (const std::size_t nul = bytes.find('\0'); nul != std::string::npos) {
    const std::string_view before = std::string_view{bytes}.substr(0, nul);
    reject({file, static_cast<std::uint32_t>(std::ranges::count(before, '\n')) + 1},
           "a NUL byte: this is not a text file");
  }
  return bytes;
}

std::string without_keys(std::string_view text) {
  const std::string lower = base::in_lower_case(text);
  // Where nothing says "key", a short number is a LID, a port or a line.
  const std::size_t longest_shown = lower.find("key") == absent ? 6 : 0;
  std::string shown;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(lower.find_first_not_of("0123456789abcdefghijklmnopqrstuvwxyz", at), text.size());
    const std::string_view word = text.substr(at, std::max<std::size_t>(end - at, 1));
    shown += word[0] >= '0' && word[0] <= '9' && word.size() > longest_shown ? "..." : word;
    at += word.size();
  }
  return shown;
}

std::size_t start_of_complaint(std::string_view line) noexcept {
  const std::size_t at = line.find("ibwarn: [");
  if (at == absent || line.find_first_of("\"'", at) != absent) return absent;
  const std::string_view before = base::trim(line.substr(0, at));
  return before.starts_with('#') || before.ends_with('#') ? absent : at;  // Somebody has commented it out.
}

result<topology> parse_topology(std::string text, const std::string& name, const limits& bounds, extent as,
                                const source_log& log) {
  try {
    return loader{bounds, as, log}.load(std::move(text), name);
  } catch (const failure& refusal) {
    return error{errc::bad_topology, refusal.what()};
  }
}

result<topology> read_topology(const std::string& path, const limits& bounds, extent as, const source_log& log) {
  auto text = read_file(path, bounds.topology_bytes, bounds);
  if (text) return parse_topology(std::move(*text), path, bounds, as, log);
  if (::access(path.c_str(), F_OK) == 0) return text.error();
  return error{errc::bad_topology, text.error().message() +
                                       "; give a topology file, or a generator such as fat-tree:648. Text counts as a "
                                       "topology only if it has a line break"};
}

}  // namespace madbind::sim
