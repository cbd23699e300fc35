#include "transport/base/text_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <boost/endian/arithmetic.hpp>
#include <boost/nowide/utf/convert.hpp>
#include <utility>

#include "transport/base/posix.hpp"
#include "transport/base/text.hpp"

namespace madbind::base {
namespace {

constexpr std::string_view no_break_space = "\xc2\xa0";
constexpr std::string_view escape = "\x1b[";

// PowerShell saves redirected output so.
template <class Unit>
std::string from_utf16(std::string_view bytes) {
  const auto* first = reinterpret_cast<const Unit*>(bytes.data());
  const std::u16string units(first, first + (bytes.size() / sizeof(Unit)));
  return boost::nowide::utf::convert_string<char>(units.data(), units.data() + units.size());
}

std::string undecorated(std::string_view rest) {
  std::string text;
  for (char open_quote = 0; !rest.empty();) {
    const char next = rest.front();
    const std::size_t code_end = rest.starts_with(escape) ? rest.find_first_not_of("0123456789;", escape.size()) : 0;
    if (open_quote == 0 && code_end != 0 && code_end < rest.size() &&
        (rest[code_end] == 'm' || rest[code_end] == 'K')) {
      rest.remove_prefix(code_end + 1);
    } else if (open_quote == 0 && rest.starts_with(no_break_space)) {
      text += ' ';
      rest.remove_prefix(no_break_space.size());
    } else {
      if (next == open_quote || next == '\n' || next == '\r') {
        open_quote = 0;
      } else if (open_quote == 0 && (next == '"' || next == '\'')) {
        open_quote = next;
      }
      text += next;
      rest.remove_prefix(1);
    }
  }
  return text;
}

}  // namespace

result<std::string> read_file(const std::string& path, std::size_t most_bytes) {
  const auto failed = [](int number) { return error{errno_code(number), errno_code(number).message()}; };
  const unique_fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return failed(errno);
  if (static_cast<std::size_t>(status.st_size) > most_bytes) return failed(EFBIG);

  std::string text;
  for (std::size_t step = std::max<std::size_t>(static_cast<std::size_t>(status.st_size), 4096);; step = 1U << 16) {
    const std::size_t filled = text.size();
    if (filled == 0) text.reserve(step + (1U << 16));
    text.resize(filled + step);
    const ssize_t count = ::read(file.get(), &text[filled], step);
    if (count < 0 && errno != EINTR) return failed(errno);
    text.resize(filled + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (text.size() > most_bytes) return failed(EFBIG);
    if (count == 0) return text;
  }
}

std::string plain_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe")) bytes = from_utf16<boost::endian::little_uint16_t>(bytes);
  if (bytes.starts_with("\xfe\xff")) bytes = from_utf16<boost::endian::big_uint16_t>(bytes);
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  const bool decorated = bytes.find(escape) != std::string::npos || bytes.find(no_break_space) != std::string::npos;
  return decorated ? undecorated(bytes) : std::move(bytes);
}

std::string read_small_file(const std::string& path) {
  constexpr std::size_t most_bytes = std::size_t{64} << 20;
  result<std::string> bytes = read_file(path, most_bytes);
  if (!bytes) throw failure{{errc::bad_file, fmt::format("{}: {}", printable(path), bytes.error().message())}};
  return std::move(*bytes);
}

void read_lines_of(const std::string& path, const std::function<void(line_cursor)>& take) {
  for_each_line(plain_text(read_small_file(path)), path, take);
}

}  // namespace madbind::base
