// A real umad device.
#include <poll.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "transport/base/posix.hpp"
#include "transport/umad/device_file.hpp"

namespace madbind::umad {
namespace {

constexpr std::size_t record_size = sizeof(record_header) + wire::mad_size;
constexpr std::size_t batch_size = 64;
// The kernel checks every element that it is offered, and allocates memory for more than these.
constexpr std::size_t small_batch_size = 8;

class direct_file final : public device_file {
public:
  direct_file(const library& umad, int port_id, bool whole_messages)
      : device_file{umad, port_id}, descriptor_{umad.get_fd(port_id)}, whole_messages_{whole_messages} {
    for (std::size_t index = 0; index < batch_size; ++index)
      read_parts_[index] = {&batch_[index * record_size], record_size};
  }
  ~direct_file() override { umad_.close_port(port_id_); }

  [[nodiscard]] int descriptor() const noexcept override { return descriptor_; }
  bool arm() override { return !failure_; }

  // The device takes each element as one write, and stops at the first that fails without saying why.
  send_result write(std::span<const std::span<std::byte>> records) override {
    send_result outcome;
    while (outcome.accepted < records.size()) {
      const auto rest = records.subspan(outcome.accepted, std::min(records.size() - outcome.accepted, batch_size));
      std::array<iovec, batch_size> parts;  // Only those that are filled in are read.
      std::ranges::transform(rest, parts.begin(),
                             [](std::span<std::byte> record) { return iovec{record.data(), record.size()}; });
      const ssize_t written = rest.size() == 1 ? ::write(descriptor_, rest[0].data(), rest[0].size())
                                               : ::writev(descriptor_, parts.data(), static_cast<int>(rest.size()));
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) {
        const error_code cause = base::errno_code();
        return {outcome.accepted, device_has_gone() ? error_code{errc::port_gone} : cause};
      }
      for (auto left = static_cast<std::size_t>(written); left > 0; ++outcome.accepted) {
        left -= std::min(left, records[outcome.accepted].size());
      }
    }
    return outcome;
  }

  bool read(const record_visitor& visit) override { return whole_messages_ ? read_messages(visit) : read_mads(visit); }

private:
  [[nodiscard]] bool device_has_gone() const noexcept {
    pollfd state{descriptor_, 0, 0};
    return ::poll(&state, 1, 0) == 1;
  }

  // Returns whether to read again soon. Any error but an empty queue is final: trying again would only spin.
  bool read_failed() noexcept {
    if (errno != EAGAIN && errno != EINTR) failure_ = base::errno_code();
    return errno == EINTR;
  }

  // A batch ends early at a record that does not fill its element: the report of a timeout.
  bool read_mads(const record_visitor& visit) {
    const std::size_t offered = std::exchange(next_batch_size_, small_batch_size);
    const ssize_t count = ::readv(descriptor_, read_parts_.data(), static_cast<int>(offered));
    if (count < 0) return read_failed();
    const auto total = static_cast<std::size_t>(count);
    for (std::size_t offset = 0; offset < total; offset += record_size) {
      visit(std::span{batch_}.subspan(offset, std::min(record_size, total - offset)));
    }
    if (total >= small_batch_size * record_size) next_batch_size_ = batch_size;
    return total == offered * record_size || total % record_size != 0;
  }

  bool read_messages(const record_visitor& visit) {
    for (std::size_t taken = 0; taken < batch_size; ++taken) {
      std::vector<std::byte> larger;
      std::span<std::byte> into = batch_;
      ssize_t count = ::read(descriptor_, into.data(), into.size());
      if (count < 0 && errno == ENOSPC) {
        record_header header{};
        std::memcpy(&header, batch_.data(), sizeof(header));
        larger.resize(header.length);  // The message stays first in the queue, and this is the size that it needs.
        into = larger;
        count = ::read(descriptor_, into.data(), into.size());
      }
      if (count < 0) return read_failed();
      visit(into.first(static_cast<std::size_t>(count)));
    }
    return true;
  }

  int descriptor_;
  bool whole_messages_;
  std::size_t next_batch_size_ = small_batch_size;
  std::array<std::byte, batch_size * record_size> batch_{};
  std::array<iovec, batch_size> read_parts_{};
};

}  // namespace

std::unique_ptr<device_file> make_direct_file(const library& umad, int port_id, bool whole_messages) {
  return std::make_unique<direct_file>(umad, port_id, whole_messages);
}

}  // namespace madbind::umad
