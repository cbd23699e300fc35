#include "transport/sim/embedded/embedded_fabric.hpp"

#include <boost/container/small_vector.hpp>
#include <chrono>
#include <iterator>

#include "transport/sim/embedded/memory.hpp"
#include "transport/sim/embedded/steady_alarm.hpp"

namespace madbind::sim {

result<std::shared_ptr<embedded_fabric>> embedded_fabric::make(topology layout, embedding_options options) try {
  if (const result<void> room = check_memory_for(layout); !room) return room.error();
  return std::make_shared<embedded_fabric>(std::move(layout), std::move(options));
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

embedded_fabric::embedded_fabric(topology layout, embedding_options options)
    : options_{std::move(options)}, model_{std::move(layout), options_.seed} {
  if (options_.capture)
    model_.watch([this](time_point when, const packet& sent) { options_.capture->write(when, sent); });
}

embedded_fabric::locked::locked(embedded_fabric& fabric) : fabric_{fabric}, lock_{fabric.mutex_, std::defer_lock} {
  if (fabric_.thread_in_hook_.load(std::memory_order_relaxed) == std::this_thread::get_id()) return;
  lock_.lock();
  const auto& time = fabric_.options_.time;
  fabric_.model_.advance(time ? time->now() : time_point{std::chrono::steady_clock::now()});
}

embedded_fabric::locked::~locked() {
  if (!lock_.owns_lock()) return;
  // At once, since the program may end in any way.
  if (fabric_.options_.capture) fabric_.options_.capture->flush();
  if (fabric_.options_.mirror) {
    fabric_report& mirror = *fabric_.options_.mirror = fabric_.report();
    if (fabric_.options_.capture && fabric_.options_.capture->is_behind())
      mirror.capture_failure = capture::reader_is_behind;
  }
  if (fabric_.model_.next_deadline() != fabric_.alarm_set_for_) fabric_.set_alarm();
  if (fabric_.to_wake_.empty()) return;
  const boost::container::small_vector<wake_function, 4> waking(std::make_move_iterator(fabric_.to_wake_.begin()),
                                                                std::make_move_iterator(fabric_.to_wake_.end()));
  fabric_.to_wake_.clear();
  lock_.unlock();
  for (const wake_function& wake : waking) (*wake)();
}

void embedded_fabric::set_alarm() {
  if (!alarm_) {
    const auto catch_up = [weak = weak_from_this()] {
      if (const auto live = weak.lock()) (void)live->lock();
    };
    alarm_ = options_.time ? options_.time->make_alarm(catch_up) : make_steady_alarm(catch_up);
  }
  alarm_set_for_ = model_.next_deadline();
  alarm_->set(alarm_set_for_);
}

fabric_report embedded_fabric::report() const noexcept {
  return {model_.stats(), options_.capture ? options_.capture->failure() : 0};
}

result<void> embedded_fabric::apply(const fault& wanted) try {
  return lock()->apply(wanted);
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

void embedded_fabric::finish_capture() {
  const locked model{*this};
  if (options_.capture) options_.capture->drain();
}

result<void> embedded_fabric::set_hook(std::string_view node, packet_hook hook) {
  if (!hook) return lock()->set_hook(node, {});
  // What a hook holds may need the lock in order to end, as a bind does. So it goes with the wake-ups, after the lock.
  const auto retire = [this](packet_hook* old) {
    wake_soon(std::make_shared<std::function<void()>>([kept = std::shared_ptr<packet_hook>{old}] {}));
  };
  const locked model{*this};
  const std::shared_ptr<packet_hook> held{new packet_hook{std::move(hook)}, retire};
  return model->set_hook(node, [this, held](interception& seen) {
    const std::thread::id before = thread_in_hook_.exchange(std::this_thread::get_id(), std::memory_order_relaxed);
    (*held)(seen);
    thread_in_hook_.store(before, std::memory_order_relaxed);
  });
}

result<statistics> embedded_fabric::stats() {
  const locked model{*this};
  return report().checked();
}

}  // namespace madbind::sim
