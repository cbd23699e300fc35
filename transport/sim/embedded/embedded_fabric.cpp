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
    : options_{std::move(options)}, model_{std::move(layout), options_.seed} {}

embedded_fabric::~embedded_fabric() {
  stop();
  // A ring that is under way ends first, so that no hook runs afterwards. A child has no thread that could ring.
  std::unique_ptr<time_source::alarm> ringing;
  if (!process_.inherited()) {
    const std::scoped_lock lock{mutex_};
    ringing = std::move(alarm_);
  }
  ringing.reset();
  holder_ = std::this_thread::get_id();  // The hosts' channels then take no lock.
  residents_.reset();
}

time_point embedded_fabric::now() const {
  return options_.time ? options_.time->now() : options_.scale.scaled(std::chrono::steady_clock::now());
}

void embedded_fabric::capture_to(std::unique_ptr<capture::pcap_file> file) {
  capture_ = std::move(file);
  model_.watch([this](time_point when, const packet& sent) { capture_->write(when, sent); });
}

void embedded_fabric::catch_up() {
  if (has_stopped_) return;
  model_.advance(now());
  if (residents_ && model_.hosts().next_turn() <= model_.now()) residents_->take_turn();
}

embedded_fabric::locked::locked(embedded_fabric& fabric) : fabric_{fabric}, lock_{fabric.mutex_, std::defer_lock} {
  if (fabric_.holder_.load(std::memory_order_relaxed) == std::this_thread::get_id()) return;
  lock_.lock();
  fabric_.holder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  try {
    if (!fabric_.has_stopped_) fabric_.model_.advance(fabric_.now());
  } catch (...) {
    fabric_.holder_.store({}, std::memory_order_relaxed);
    throw;
  }
}

embedded_fabric::locked::~locked() {
  if (!lock_.owns_lock()) return;
  if (fabric_.attendant_ != nullptr) {
    fabric_.attendant_->before_unlock();
  } else if (!fabric_.has_stopped_) {
    // At once, since the program may end in any way.
    if (fabric_.capture_) fabric_.capture_->flush();
    if (fabric_.next_deadline() != fabric_.alarm_set_for_) fabric_.set_alarm();
  }
  if (fabric_.options_.mirror) {
    fabric_report& mirror = *fabric_.options_.mirror = fabric_.report();
    if (fabric_.capture_ && fabric_.capture_->is_behind()) mirror.capture_failure = capture::reader_is_behind;
  }
  fabric_.holder_.store({}, std::memory_order_relaxed);
  if (fabric_.to_wake_.empty()) return;
  const boost::container::small_vector<wake_function, 4> waking(std::make_move_iterator(fabric_.to_wake_.begin()),
                                                                std::make_move_iterator(fabric_.to_wake_.end()));
  fabric_.to_wake_.clear();
  lock_.unlock();
  for (const wake_function& wake : waking) (*wake)();
}

void embedded_fabric::set_alarm() {
  if (!alarm_) {
    const auto ring = [this] {
      const locked held{*this};
      alarm_set_for_ = never;
      catch_up();
    };
    alarm_ = options_.time ? options_.time->make_alarm(ring) : make_steady_alarm(ring);
  }
  alarm_set_for_ = next_deadline();
  alarm_->set(options_.scale.real_time(alarm_set_for_));
}

fabric_report embedded_fabric::report() const noexcept { return {model_.stats(), capture_ ? capture_->failure() : 0}; }

result<void> embedded_fabric::apply(const fault& wanted) try {
  return lock()->apply(wanted);
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

void embedded_fabric::finish_capture() {
  const locked model{*this};
  if (capture_) capture_->drain();
}

result<void> embedded_fabric::set_hook(std::string_view node, packet_hook hook) {
  if (!hook) return lock()->set_hook(node, {});
  // What a hook holds may need the lock in order to end, as a bind does. So it goes with the wake-ups, after the lock.
  const auto retire = [this](packet_hook* old) {
    wake_soon(std::make_shared<std::function<void()>>([kept = std::shared_ptr<packet_hook>{old}] {}));
  };
  const locked model{*this};
  const std::shared_ptr<packet_hook> held{new packet_hook{std::move(hook)}, retire};
  return model->set_hook(node, [held](interception& seen) { (*held)(seen); });
}

result<readiness> embedded_fabric::readiness(std::uint32_t round) {
  return has_stopped_ ? out_of_memory() : lock()->readiness(round);
}

result<statistics> embedded_fabric::stats() {
  if (has_stopped_) return out_of_memory();
  const locked model{*this};
  return model->hook_soundness() ? report().checked() : model->hook_soundness().error();
}

}  // namespace madbind::sim
