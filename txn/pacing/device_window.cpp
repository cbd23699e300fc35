#include "txn/pacing/device_window.hpp"

#include <utility>

namespace madbind::txn {
namespace {

// Random loss hits any SMP. A device with no queue at all drops each that follows another closely, and only those.
constexpr unsigned bursts_lost_without_queue = 3;
// The most replies for which a window of one is kept untested. A test can cost three lost SMPs.
constexpr std::size_t longest_single = 8192;
// A loss takes one place in this many from a window that has grown.
constexpr std::size_t places_per_loss = 4;

}  // namespace

void device_window::answered(const reply& heard, std::size_t most) noexcept {
  base_ = std::min(base_, heard.unloaded);
  if (heard.sent_in_burst) bursts_lost_ = 0;
  if (size_ == 1) {
    if (--single_for_ == 0) size_ = usual;
    return;
  }
  shortest_ = std::min(shortest_, heard.round_trip);
  longest_ = std::max(longest_, heard.round_trip);
  if (++replies_ >= size_) end_round(heard.more_wait, most);
}

void device_window::end_round(bool more_wait, std::size_t most) noexcept {
  const auto count = static_cast<duration::rep>(size_);
  const bool full = peak_ >= size_ && !has_shrunk_;
  const bool at_once = longest_ <= count * instant;
  // A device that is the bottleneck answers a whole window in one round trip.
  const bool under_half_queued = longest_ - base_ <= base_ / count / 2;
  const bool over_two_queued = shortest_ - base_ > 2 * (shortest_ / count);
  const bool calm = at_once || under_half_queued;
  // One calm round can be a trick of the clock: a thread that was held up reads its replies with an old time.
  if (std::exchange(was_calm_, full && calm) && was_calm_ && more_wait) {
    is_instant_ = at_once;
    size_ = std::max(std::min(at_once ? 2 * size_ : size_ + 1, most), usual);
  } else if (size_ > usual && !at_once && over_two_queued) {
    is_instant_ = false;
    --size_;
  } else if (!is_instant_ && peak_ != 0) {
    size_ = std::clamp(peak_, usual, size_);
  }
  replies_ = 0;
  peak_ = 0;
  shortest_ = duration::max();
  longest_ = {};
  has_shrunk_ = false;
}

void device_window::lost(bool sent_in_burst) noexcept {
  is_instant_ = false;
  if (size_ > usual) {
    if (!std::exchange(has_shrunk_, true)) size_ -= std::max<std::size_t>(size_ / places_per_loss, 1);
  } else if (sent_in_burst && size_ == usual && ++bursts_lost_ == bursts_lost_without_queue) {
    bursts_lost_ = 0;
    size_ = 1;
    single_for_ = last_single_for_ = std::min(2 * last_single_for_, longest_single);
  }
}

// With a window of one, nothing of ours can have crowded the SMP out, so that loss was random after all.
void device_window::timed_out() noexcept {
  is_instant_ = false;
  size_ = usual;
}

}  // namespace madbind::txn
