// A umad port that is not a real descriptor, and so can be waited for only inside libibumad.
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "transport/base/posix.hpp"
#include "transport/base/thread.hpp"
#include "transport/umad/device_file.hpp"

namespace madbind::umad {
namespace {

// Nothing can interrupt libibumad's wait, so this is how long closing the port may take.
constexpr int wait_ms = 50;
constexpr std::size_t most_waiting_bytes = std::size_t{16} << 20;
constexpr unsigned most_failures_in_a_row = 16;

/// Records, end to end.
struct record_list {
  std::vector<std::byte> bytes;
  std::vector<std::size_t> sizes;
};

/// What the reader thread shares with the file. The thread's own wake may be what destroys the file.
struct reader {
  reader(const library& calls, int port, std::function<void()> waker)
      : umad{calls}, port_id{port}, wake{std::move(waker)} {}
  reader(const reader&) = delete;
  reader& operator=(const reader&) = delete;
  ~reader() { umad.close_port(port_id); }

  void run() {
    std::vector<std::byte> record(sizeof(record_header) + wire::mad_size);
    for (unsigned failures = 0; !stopping;) {
      const auto room = static_cast<int>(record.size() - sizeof(record_header));
      int length = room;
      const int outcome = umad.recv(port_id, record.data(), &length, wait_ms);
      if (outcome >= 0) {
        failures = 0;
        hand_over(std::span{record}.first(sizeof(record_header) + static_cast<std::size_t>(std::min(length, room))), 0);
      } else if (outcome == -ENOSPC && length > room) {
        record.resize(sizeof(record_header) + static_cast<std::size_t>(length));
      } else if (outcome != -ETIMEDOUT && outcome != -EAGAIN && ++failures == most_failures_in_a_row) {
        return hand_over({}, -outcome);
      }
    }
  }

  void hand_over(std::span<const std::byte> record, int error_number) {
    std::unique_lock lock{mutex};
    // Waiting leaves the rest in the device's own queue, which has its own bound.
    room_made.wait(lock, [this] { return waiting.bytes.size() < most_waiting_bytes || stopping; });
    waiting.bytes.insert(waiting.bytes.end(), record.begin(), record.end());
    if (!record.empty()) waiting.sizes.push_back(record.size());
    failure = error_number;
    const bool asleep = std::exchange(armed, false);
    lock.unlock();
    if (asleep) wake();
  }

  const library& umad;
  int port_id;
  std::function<void()> wake;
  std::atomic<bool> stopping{false};

  std::mutex mutex;
  std::condition_variable room_made;
  record_list waiting;
  int failure = 0;
  bool armed = false;
};

class threaded_file final : public device_file {
public:
  threaded_file(const library& umad, int port_id, std::function<void()> wake)
      : device_file{umad, port_id},
        reader_{std::make_shared<reader>(umad, port_id, std::move(wake))},
        thread_{base::start_thread("madbind-umad", [shared = reader_] { shared->run(); })} {}

  ~threaded_file() override {
    {
      const std::scoped_lock lock{reader_->mutex};
      reader_->stopping = true;
    }
    reader_->room_made.notify_one();
    if (thread_.get_id() == std::this_thread::get_id()) {
      thread_.detach();
    } else {
      thread_.join();
    }
  }

  [[nodiscard]] int descriptor() const noexcept override { return -1; }

  bool arm() override {
    const std::scoped_lock lock{reader_->mutex};
    reader_->armed = reader_->waiting.sizes.empty() && reader_->failure == 0;
    return reader_->armed;
  }

  send_result write(std::span<const std::span<std::byte>> records) override {
    send_result outcome;
    for (const std::span<std::byte> record : records) {
      record_header header{};
      std::memcpy(&header, record.data(), sizeof(header));
      errno = 0;
      if (umad_.send(port_id_, static_cast<int>(header.agent), record.data(),
                     static_cast<int>(record.size() - sizeof(header)), static_cast<int>(header.timeout_ms),
                     static_cast<int>(header.retries)) < 0) {
        return {outcome.accepted, base::errno_code(errno != 0 ? errno : EIO)};
      }
      ++outcome.accepted;
    }
    return outcome;
  }

  bool read(const record_visitor& visit) override {
    {
      const std::scoped_lock lock{reader_->mutex};
      std::swap(taken_, reader_->waiting);
      if (reader_->failure != 0) failure_ = base::errno_code(reader_->failure);
    }
    if (taken_.bytes.size() >= most_waiting_bytes) reader_->room_made.notify_one();
    std::span<const std::byte> rest = taken_.bytes;
    for (const std::size_t size : taken_.sizes) {
      visit(rest.first(size));
      rest = rest.subspan(size);
    }
    taken_.bytes.clear();
    taken_.sizes.clear();
    return false;
  }

private:
  std::shared_ptr<reader> reader_;
  record_list taken_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<device_file> make_threaded_file(const library& umad, int port_id, std::function<void()> wake) {
  return std::make_unique<threaded_file>(umad, port_id, std::move(wake));
}

}  // namespace madbind::umad
