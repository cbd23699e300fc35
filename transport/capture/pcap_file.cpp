#include "transport/capture/pcap_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <utility>

#include "transport/base/output_file.hpp"
#include "transport/base/text.hpp"
#include "transport/capture/keys.hpp"
#include "transport/ib/grh.hpp"

namespace madbind::capture {
namespace {

using boost::endian::little_uint16_t;
using boost::endian::little_uint32_t;
using wire::be16;
using wire::be32;

constexpr std::size_t bytes_per_write = std::size_t{1} << 18;
constexpr std::size_t most_waiting_bytes = std::size_t{32} << 20;
constexpr int patience_ms = 2000;

struct file_header {
  little_uint32_t magic = 0xa1b23c4d;  // Times are in nanoseconds.
  little_uint16_t major = 2;
  little_uint16_t minor = 4;
  wire::padding<8> unused{};
  little_uint32_t longest = 65535;
  little_uint32_t erf_link_type = 197;
};

struct record_header {
  little_uint32_t seconds;
  little_uint32_t nanoseconds;
  little_uint32_t size;
  little_uint32_t original_size;
};

struct erf_header {
  little_uint32_t second_fraction;
  little_uint32_t seconds;
  std::uint8_t infiniband_type = 21;
  std::uint8_t varying_length = 0x04;
  be16 size;
  be16 lost = 0;
  be16 wire_size;
};

struct lrh {
  std::uint8_t vl_version;
  std::uint8_t sl_next_header;
  be16 destination;
  be16 words;
  be16 source;
};

struct bth_and_deth {
  std::uint8_t ud_send_only = 0x64;
  std::uint8_t flags = 0;
  be16 partition;
  be32 destination_qp;
  be32 sequence = 0;
  be32 qkey;
  be32 source_qp;
};

using checksums = wire::padding<6>;  // Wireshark does not verify them.

// A reader that leaves must not end the program with SIGPIPE.
ssize_t write_without_signal(int pipe, std::string_view bytes) noexcept {
  sigset_t broken_pipe;
  sigset_t before;
  ::sigemptyset(&broken_pipe);
  ::sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
  const ssize_t count = ::write(pipe, bytes.data(), bytes.size());
  const int cause = errno;
  if (const timespec at_once{}; count < 0 && cause == EPIPE) ::sigtimedwait(&broken_pipe, nullptr, &at_once);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = cause;
  return count;
}

error open_failure(const std::string& path, int cause = errno) {
  return base::errno_error("cannot write the capture " + base::quote(path), cause);
}

// Even without keys, a capture shows every partition and its members.
base::unique_fd open_for_owner(const std::string& path, int flags) noexcept {
  base::unique_fd file{::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | flags, 0600)};
  struct stat status{};
  const bool is_shared =
      file && ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 077) != 0;
  // Not every file system has permissions.
  if (is_shared) ::fchmod(file.get(), status.st_mode & 0700);
  return file;
}

// The restart after a crash must not wipe out the record of that crash.
result<void> keep_last_run(const std::string& file) {
  const std::string older = file + ".older";
  struct stat status{};
  const bool has_packets = ::stat(file.c_str(), &status) == 0 && std::cmp_greater(status.st_size, sizeof(file_header));
  if (!has_packets && ::access(older.c_str(), F_OK) != 0) return {};
  ::unlink((file + ".previous.older").c_str());
  for (const auto& [from, to] : {std::pair{file, ".previous"}, std::pair{older, ".previous.older"}}) {
    if (std::rename(from.c_str(), (file + to).c_str()) != 0 && errno != ENOENT) return open_failure(file + to);
  }
  return {};
}

}  // namespace

pcap_file::pcap_file(base::unique_fd file, clock times) noexcept
    : file_{std::move(file)},
      to_calendar_{times == clock::simulated ? duration{}
                                             : std::chrono::system_clock::now().time_since_epoch() -
                                                   std::chrono::steady_clock::now().time_since_epoch()},
      is_pipe_{::lseek(file_.get(), 0, SEEK_CUR) < 0} {
  if (is_pipe_) ::fcntl(file_.get(), F_SETFL, O_APPEND | O_NONBLOCK);
}

result<std::unique_ptr<pcap_file>> pcap_file::create(const std::string& path, clock times, std::size_t most_bytes) {
  const auto [target, descriptor] = base::target_of(path);
  std::error_code missing;
  const bool rotates = most_bytes != 0 && !descriptor && !std::filesystem::is_other(target, missing) &&
                       !std::filesystem::is_directory(target, missing);
  if (const result<void> kept = rotates ? keep_last_run(target) : result<void>{}; !kept) return kept.error();
  base::unique_fd file = open_for_owner(path, most_bytes == 0 ? 0 : O_NONBLOCK);
  if (!file) return open_failure(path);
  std::unique_ptr<pcap_file> made{new pcap_file{std::move(file), times}};
  if (rotates) {
    made->path_ = std::filesystem::absolute(target, missing);  // A daemon leaves its folder.
    made->bytes_per_file_ = most_bytes / 2;
  }
  made->append(file_header{});
  made->flush();
  return made->failure_ == 0 ? result<std::unique_ptr<pcap_file>>{std::move(made)} : open_failure(path, made->failure_);
}

result<std::unique_ptr<pcap_file>> pcap_file::resume(const std::string& path) {
  base::unique_fd file{::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
  if (!file) return open_failure(path);
  return std::unique_ptr<pcap_file>{new pcap_file{std::move(file), clock::steady}};
}

void pcap_file::write(time_point when, const packet& sent) {
  const auto since_epoch = static_cast<std::uint64_t>((when.time_since_epoch() + to_calendar_).count());
  const auto seconds = static_cast<std::uint32_t>(since_epoch / 1'000'000'000);
  const auto nanoseconds = static_cast<std::uint32_t>(since_epoch % 1'000'000'000);
  const auto wire_size = static_cast<std::uint16_t>((sent.words() * 4) + 2);
  const auto size = static_cast<std::uint16_t>(sizeof(erf_header) + wire_size);
  if (!path_.empty() && bytes_in_file_ + sizeof(record_header) + size > bytes_per_file_) rotate();
  append(record_header{seconds, nanoseconds, size, size});
  append(erf_header{.second_fraction = static_cast<std::uint32_t>((std::uint64_t{nanoseconds} << 32) / 1'000'000'000),
                    .seconds = seconds,
                    .size = size,
                    .wire_size = wire_size});
  append(lrh{static_cast<std::uint8_t>(sent.is_smp() ? 0xf0 : 0),
             static_cast<std::uint8_t>(sent.service_level << 4 | (sent.grh ? 3 : 2)), raw(sent.destination),
             sent.words(), raw(sent.source)});
  if (const auto& global = sent.grh) {
    append(wire::grh{.version_class_flow = wire::grh::first_word(global->traffic_class, global->flow_label),
                     .payload_size = sizeof(bth_and_deth) + wire::mad_size + 4,
                     .next_header = wire::grh::transport_follows,
                     .hop_limit = global->hop_limit,
                     .source = {global->source.prefix, raw(global->source.guid)},
                     .destination = {global->destination.prefix, raw(global->destination.guid)}});
  }
  append(bth_and_deth{.partition = raw(sent.partition),
                      .destination_qp = raw(sent.destination_qp) & 0xffffffU,
                      .qkey = sent.qkey,
                      .source_qp = raw(sent.source_qp)});
  wire::mad shown = sent.mad;
  blank_keys(shown);
  append(shown);
  append(checksums{});
  if (waiting_.size() >= next_flush_) flush();
}

void pcap_file::rotate() {
  flush();
  if (failure_ != 0) return;
  if (std::rename(path_.c_str(), (path_ + ".older").c_str()) != 0 && errno != ENOENT) failure_ = errno;
  if (failure_ == 0) file_ = open_for_owner(path_, 0);
  if (!file_) failure_ = errno;
  bytes_in_file_ = 0;
  append(file_header{});
}

void pcap_file::flush() noexcept {
  while (written_ < waiting_.size() && failure_ == 0) {
    const std::string_view rest = std::string_view{waiting_}.substr(written_);
    const ssize_t count =
        is_pipe_ ? write_without_signal(file_.get(), rest) : ::write(file_.get(), rest.data(), rest.size());
    if (count >= 0) written_ += static_cast<std::size_t>(count);
    if (count < 0 && errno == EAGAIN) break;
    if (count < 0 && errno != EINTR) failure_ = errno;
  }
  if (failure_ == 0 && waiting_.size() - written_ > most_waiting_bytes) failure_ = reader_is_behind;
  if (failure_ != 0) std::string{}.swap(waiting_);
  if (written_ >= waiting_.size() / 2) waiting_.erase(0, std::exchange(written_, 0));
  next_flush_ = waiting_.size() + bytes_per_write;
}

void pcap_file::drain() noexcept {
  for (flush(); is_behind(); flush()) {
    pollfd room{file_.get(), POLLOUT, 0};
    if (::poll(&room, 1, patience_ms) == 0) failure_ = reader_is_behind;
  }
}

error incomplete_capture(int failure) {
  if (failure != reader_is_behind) return base::errno_error("the capture is incomplete", failure);
  return {base::errno_code(failure), "the capture is incomplete: its reader did not keep up"};
}

}  // namespace madbind::capture
