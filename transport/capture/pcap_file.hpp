#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <madbind/error.hpp>

#include "transport/base/posix.hpp"
#include "transport/capture/packet.hpp"

namespace madbind::capture {

/// A pcap file of whole InfiniBand packets. They are wrapped in ERF records, since Wireshark does not read pcap's
/// own link type for InfiniBand. It has no keys in it, and only its owner can read it.
class pcap_file {
public:
  enum class clock : std::uint8_t { steady, simulated };

  /// A bound is for a daemon. The older half of the packets is then in `path`.older, the files of the run before get
  /// .previous in their names, and a pipe's reader is not waited for.
  static result<std::unique_ptr<pcap_file>> create(const std::string& path, clock times, std::size_t most_bytes = 0);
  /// Adds to a file that create() has begun.
  static result<std::unique_ptr<pcap_file>> resume(const std::string& path);

  pcap_file(const pcap_file&) = delete;
  pcap_file& operator=(const pcap_file&) = delete;
  ~pcap_file() { drain(); }

  void write(time_point when, const packet& sent);
  /// Never waits. What a pipe does not take stays here, up to a bound past which the capture fails.
  void flush() noexcept;
  /// Waits for a pipe's reader, for as long as that keeps reading.
  void drain() noexcept;
  [[nodiscard]] int descriptor() const noexcept { return file_.get(); }
  [[nodiscard]] bool is_behind() const noexcept { return !waiting_.empty(); }

  /// The errno of the first write that failed, after which nothing more is written; else 0.
  [[nodiscard]] int failure() const noexcept { return failure_; }

private:
  pcap_file(base::unique_fd file, clock times) noexcept;

  template <class Layout>
  void append(const Layout& part) {
    waiting_.append(reinterpret_cast<const char*>(&part), sizeof(part));
    bytes_in_file_ += sizeof(part);
  }
  void rotate();

  base::unique_fd file_;
  std::string path_;  ///< Empty unless it has a bound.
  std::size_t bytes_per_file_ = 0;
  std::size_t bytes_in_file_ = 0;
  duration to_calendar_;
  bool is_pipe_;
  std::string waiting_;
  std::size_t written_ = 0;  ///< Of `waiting_`.
  std::size_t next_flush_ = 0;
  int failure_ = 0;
};

inline constexpr int reader_is_behind = ENOBUFS;

/// For a pcap_file's failure().
error incomplete_capture(int failure);

}  // namespace madbind::capture
