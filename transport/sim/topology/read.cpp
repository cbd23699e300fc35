#include "transport/sim/topology/read.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <utility>

#include "transport/sim/topology/draft.hpp"
#include "transport/sim/topology/ports_report.hpp"
#include "transport/sim/topology/record_reader.hpp"
#include "transport/support/posix.hpp"
#include "transport/support/text.hpp"

namespace madbind::sim {
namespace {

// What opening a file counts as, so that small files that include each other many times still meet the limit soon.
constexpr std::size_t bytes_per_include = 4096;

result<std::string> read_file(const std::string& path, std::size_t most_bytes, const limits& bounds) {
  const auto problem = [&path](std::string_view cause) {
    return error{errc::bad_topology, fmt::format("{}: {}", support::printable(path), cause)};
  };
  const auto too_large = [&] {
    return problem(
        fmt::format("the topology has more than {} bytes (the limit topology_bytes)", bounds.topology_bytes));
  };
  const support::unique_fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return problem(support::errno_code().message());
  if (static_cast<std::size_t>(status.st_size) > most_bytes) return too_large();

  std::string text;
  for (std::size_t step = std::max<std::size_t>(static_cast<std::size_t>(status.st_size), 4096);; step = 1U << 16) {
    const std::size_t filled = text.size();
    if (filled == 0) text.reserve(step + (1U << 16));
    text.resize(filled + step);
    const ssize_t count = ::read(file.get(), &text[filled], step);
    if (count < 0 && errno != EINTR) return problem(support::errno_code().message());
    text.resize(filled + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (text.size() > most_bytes) return too_large();
    if (count == 0) return text;
  }
}

// PowerShell saves redirected output so.
std::string from_utf16(std::string_view bytes, bool little_endian) {
  std::string text;
  char32_t high_half = 0;
  for (; bytes.size() >= 2; bytes.remove_prefix(2)) {
    char32_t unit = static_cast<unsigned char>(bytes[little_endian ? 1 : 0]) * 256U +
                    static_cast<unsigned char>(bytes[little_endian ? 0 : 1]);
    if (unit >> 10 == 0xd800 >> 10) {
      high_half = unit;
      continue;
    }
    if (high_half != 0) unit = 0x10000 + ((std::exchange(high_half, 0) & 0x3ff) << 10) + (unit & 0x3ff);
    const unsigned more = (unit >= 0x80 ? 1U : 0U) + (unit >= 0x800 ? 1U : 0U) + (unit >= 0x10000 ? 1U : 0U);
    text += static_cast<char>((more == 0 ? 0U : 0xff80U >> more) | unit >> (6 * more));
    for (unsigned left = more; left > 0; --left) text += static_cast<char>(0x80U | (unit >> (6 * (left - 1)) & 0x3fU));
  }
  return text;
}

std::string as_plain_text(std::string bytes, std::string_view file) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    bytes = from_utf16(std::string_view{bytes}.substr(2), bytes[0] == '\xff');
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  if (bytes.starts_with("\x1f\x8b")) reject({file, 1}, "this is compressed; unpack it first");
  if (const std::size_t nul = bytes.find('\0'); nul != std::string::npos) {
    const std::string_view before = std::string_view{bytes}.substr(0, nul);
    reject({file, static_cast<std::uint32_t>(std::ranges::count(before, '\n')) + 1},
           "a NUL byte: this is not a text file");
  }
  return bytes;
}

class loader {
public:
  explicit loader(const limits& bounds) : bounds_{bounds}, bytes_left_{bounds.topology_bytes}, fabric_{bounds} {}

  topology load(std::string text, const std::string& name) {
    read(std::move(text), name);
    report_.add_to(fabric_);
    if (fabric_.empty()) {
      reject({name, 1}, "no nodes found; expected the output of ibnetdiscover or an ibsim net file");
    }
    return fabric_.finish();
  }

private:
  void read(std::string bytes, const std::string& name) {
    bytes_left_ -= std::min(bytes_left_, bytes.size());
    const std::string_view file = fabric_.keep(name);
    const std::string_view text = fabric_.keep(as_plain_text(std::move(bytes), file));
    for_each_line(text, file, [this](const line_cursor& line) {
      if (!report_.read(line)) records_.read(line);
    });
  }

  void include(std::string_view path, const source_line& where) {
    if (depth_ == bounds_.include_depth) {
      reject(where, fmt::format("includes go more than {} deep (the limit include_depth); does a file include itself?",
                                bounds_.include_depth));
    }
    if (bytes_left_ < bytes_per_include) reject(where, "too much is included (the limit topology_bytes)");
    bytes_left_ -= bytes_per_include;
    // ibsim looks in the working directory, so that is the second choice.
    std::string found = std::filesystem::path{where.file}.parent_path() / path;
    if (::access(found.c_str(), F_OK) != 0) found = path;
    auto text = read_file(found, bytes_left_, bounds_);
    if (!text) reject(where, "cannot include " + text.error().message());
    ++depth_;
    read(std::move(*text), found);
    --depth_;
  }

  const limits& bounds_;
  std::size_t bytes_left_;
  std::size_t depth_ = 0;
  draft fabric_;
  ports_report report_;
  record_reader records_{fabric_, [this](std::string_view path, const source_line& where) { include(path, where); }};
};

}  // namespace

result<topology> parse_topology(std::string text, const std::string& name, const limits& bounds) {
  try {
    return loader{bounds}.load(std::move(text), name);
  } catch (const failure& refusal) {
    return error{refusal.code(), refusal.what()};
  }
}

result<topology> read_topology(const std::string& path, const limits& bounds) {
  auto text = read_file(path, bounds.topology_bytes, bounds);
  if (text) return parse_topology(std::move(*text), path, bounds);
  if (::access(path.c_str(), F_OK) == 0) return text.error();
  return error{errc::bad_topology,
               text.error().message() + "; give a topology file, or a generator such as fat-tree:648"};
}

}  // namespace madbind::sim
