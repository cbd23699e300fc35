#include "transport/base/output_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "transport/base/posix.hpp"
#include "transport/base/text.hpp"

namespace madbind::base {
namespace {

bool write_all(int file, std::string_view rest) noexcept {
  while (!rest.empty()) {
    const ssize_t count = ::write(file, rest.data(), rest.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) return false;
    if (pollfd room{file, POLLOUT, 0}; count < 0) ::poll(&room, 1, -1);  // An inherited pipe may be non-blocking.
    rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
  return true;
}

}  // namespace

output_target target_of(const std::filesystem::path& path) {
  namespace fs = std::filesystem;
  constexpr int most_links = 40;  // As in Linux, whose open then reports the loop.
  fs::path file = path;
  for (int links = 0; links < most_links; ++links) {
    std::error_code no_link;
    if (fs::equivalent(file.parent_path(), "/proc/self/fd", no_link))
      return {file, parse_digits<std::uint16_t>(file.filename().native())};
    const fs::path next = fs::read_symlink(file, no_link);
    if (no_link) break;
    file = file.parent_path() / next;
  }
  return {file, std::nullopt};
}

result<void> replace_file(const std::string& path, std::string_view text) {
  const std::string doing = "cannot write " + printable(path);
  const auto [target, descriptor] = target_of(path);
  if (descriptor) return write_all(*descriptor, text) ? result<void>{} : errno_error(doing);
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return errno_error(doing);
  if (exists && !S_ISREG(old.st_mode)) {
    const unique_fd file{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
    return file && write_all(file.get(), text) ? result<void>{} : errno_error(doing);
  }
  // Random, since in a container each run has the same process ID, and a killed one leaves its file behind.
  const std::string partial = fmt::format("{}.{:08x}.part", target.native(), std::random_device{}());
  const unique_fd file{::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  if (!file) return errno_error(doing);
  if ((!exists || ::fchmod(file.get(), old.st_mode & 0777) == 0) && write_all(file.get(), text) &&
      ::fsync(file.get()) == 0 && ::rename(partial.c_str(), target.c_str()) == 0) {
    return {};
  }
  error cause = errno_error(doing);
  ::unlink(partial.c_str());
  return cause;
}

}  // namespace madbind::base
