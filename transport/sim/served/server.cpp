#include "transport/sim/served/server.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <system_error>
#include <utility>

#include "transport/base/thread.hpp"
#include "transport/sim/embedded/memory.hpp"
#include "transport/sim/served/codec.hpp"
#include "transport/sim/served/frame.hpp"
#include "transport/sim/served/socket.hpp"

namespace madbind::sim {
namespace {

using base::unique_fd;
using protocol::send_frame;

// Small enough that one busy client does not hold up the others.
constexpr std::uint32_t packets_per_turn = 64;
constexpr unsigned turns_between_polls = 16;

bool watch(int poller, int descriptor) noexcept {
  epoll_event interest{.events = EPOLLIN, .data = {.fd = descriptor}};
  return ::epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

}  // namespace

server::server(std::shared_ptr<embedded_fabric> fabric, const server_options& options)
    : fabric_{std::move(fabric)},
      model_{*fabric_->lock()},
      most_clients_{options.most_clients},
      beside_{options.beside} {}

result<std::unique_ptr<server>> server::start(topology layout, const server_options& options) {
  if (const result<void> room = check_memory_for(layout, options.starts_up); !room) return room.error();
  const auto fabric = embedded_fabric::make(std::move(layout), {.seed = options.seed, .scale = options.clock});
  return fabric ? start(*fabric, options) : fabric.error();
}

result<std::unique_ptr<server>> server::start(std::shared_ptr<embedded_fabric> fabric,
                                              const server_options& options) try {
  std::unique_ptr<server> made{new server{std::move(fabric), options}};
  if (const auto prepared = made->prepare(options); !prepared) return prepared.error();
  made->thread_ = base::start_thread("madbind-fabric", [self = made.get()] {
    try {
      self->run();
    } catch (const std::bad_alloc&) {
      self->give_up();
    }
  });
  return made;
} catch (const std::bad_alloc&) {
  return out_of_memory();
} catch (const std::system_error& refusal) {
  return base::errno_error("cannot start a thread for the fabric", refusal.code().value());
}

// The model may be half changed, so nothing more is asked of it. Clients see their ports go away.
void server::give_up() noexcept {
  fabric_->stop();
  const auto held = fabric_->lock();
  listener_.reset();
  for (const auto& [socket, client] : sessions_) ::shutdown(socket, SHUT_RDWR);
}

result<void> server::prepare(const server_options& options) {
  const auto held = fabric_->lock();
  if (const result<port_ref> found = model_.hardware().find(options.needed_node); !found) return found.error();
  auto listener = listen_as_fabric(options.name);
  if (!listener) return listener.error();
  listener_ = std::move(*listener);
  poller_ = unique_fd{::epoll_create1(EPOLL_CLOEXEC)};
  if (poller_) stop_ = unique_fd{::eventfd(0, EFD_CLOEXEC)};
  if (stop_) spare_ = unique_fd{::eventfd(0, EFD_CLOEXEC)};
  if (spare_) timer_ = unique_fd{::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  if (!timer_) return base::errno_error("cannot start the fabric");
  for (const int descriptor : {listener_.get(), stop_.get(), timer_.get()}) {
    if (!watch(poller_.get(), descriptor)) return base::errno_error("cannot start the fabric");
  }
  fabric_->be_attended_by(this);
  if (options.checks_loops) (void)model_.apply(faults::check_loops{});
  if (const auto up = options.starts_up ? model_.apply(faults::bring_up{}) : result<void>{}; !up) return up.error();
  if (beside_ != nullptr) {
    if (!watch(poller_.get(), beside_->descriptor())) return base::errno_error("cannot start the fabric");
    beside_->start(model_);
  }
  if (!options.capture.empty()) {
    auto capture = capture::pcap_file::create(options.capture, capture::pcap_file::clock::steady);
    if (!capture) return capture.error();
    fabric_->capture_to(std::move(*capture));
  }
  if (options.embed_spec.empty()) return {};
  auto memory = make_shared_memory(sizeof(protocol::embedding));
  if (!memory) return memory.error();
  embedding_ = base::map_shared<protocol::embedding>(memory->get());
  if (!embedding_) return base::errno_error("cannot start the fabric");
  calls_.hand_out(std::move(*memory));
  embedding_->seed = options.seed;
  embedding_->starts_up = options.starts_up;
  embedding_->checks_loops = options.checks_loops;
  embedding_->spec.assign(options.embed_spec);
  embedding_->tables.assign(options.embed_tables);
  embedding_->capture.assign(options.capture);
  return {};
}

server::~server() {
  if (thread_.joinable()) {
    ::eventfd_write(stop_.get(), 1);
    thread_.join();
  }
  const auto held = fabric_->lock();
  awake_.clear();
  sessions_.clear();
  fabric_->be_attended_by(nullptr);
}

result<void> server::set_loss(double probability) {
  const auto held = fabric_->lock();
  if (embedding_) embedding_->loss = probability;
  return model_.apply(faults::chance{packet_fault::loss, probability});
}

result<statistics> server::finish() {
  if (fabric_->has_stopped()) return out_of_memory();
  const auto held = fabric_->lock();
  fabric_->finish_capture();
  return report().checked();
}

statistics server::stats() {
  const auto held = fabric_->lock();
  return report().stats;
}

fabric_report server::report() {
  if (fabric_->capture() != nullptr) fabric_->capture()->flush();
  return embedding_ ? embedding_->report : fabric_->report();
}

void server::run() {
  std::array<epoll_event, 64> events{};
  for (;;) {
    const int count = ::epoll_wait(poller_.get(), events.data(), events.size(), awake_.empty() ? -1 : 0);
    const auto held = fabric_->lock();
    for (const epoll_event& event : std::span{events}.first(static_cast<std::size_t>(std::max(count, 0)))) {
      const int ready = event.data.fd;
      if (ready == stop_.get()) return;
      if (ready == timer_.get()) timer_set_for_ = {};  // It stays readable until it is set again.
      if (ready == listener_.get()) accept_clients();
      if (beside_ != nullptr && ready == beside_->descriptor()) beside_->serve(model_);
      if (const auto found = sessions_.find(ready); found != sessions_.end()) read_socket(found->second);
    }
    move_packets();
  }
}

void server::before_unlock() {
  flush();
  // Otherwise the server's thread is about to come round.
  if (awake_.empty()) prepare_to_sleep();
}

void server::prepare_to_sleep() {
  capture::pcap_file* const capture = fabric_->capture();
  if (capture != nullptr) capture->flush();
  if (capture != nullptr && capture->is_behind()) {
    epoll_event room{.events = EPOLLOUT | EPOLLONESHOT, .data = {.fd = capture->descriptor()}};
    if (::epoll_ctl(poller_.get(), EPOLL_CTL_MOD, capture->descriptor(), &room) != 0)
      ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, capture->descriptor(), &room);
  }
  const time_point due = fabric_->next_deadline();
  if (due != std::exchange(timer_set_for_, due)) base::set_timer(timer_.get(), fabric_->scale().real_time(due));
}

void server::accept_clients() {
  for (std::uint32_t accepted = 0; accepted < packets_per_turn; ++accepted) {
    const auto accept = [this] { return unique_fd{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}; };
    unique_fd socket = accept();
    if (!socket && (errno == EMFILE || errno == ENFILE)) {
      spare_.reset();
      send_frame(accept().get(),
                 error{errc::queue_full, "the fabric's process is out of descriptors; raise its ulimit -n"});
      spare_ = unique_fd{::eventfd(0, EFD_CLOEXEC)};
    }
    if (!socket) return;
    const int descriptor = socket.get();
    const std::optional<pid_t> process = peer_of_same_user(descriptor);
    if (!process) continue;
    if (sessions_.size() >= most_clients_) close_departed(nullptr);
    if (sessions_.size() >= most_clients_) {
      send_frame(descriptor,
                 error{errc::queue_full,
                       fmt::format("the fabric has {} clients already (the limit fabric_clients)", most_clients_)});
    } else if (watch(poller_.get(), descriptor)) {
      sessions_.try_emplace(descriptor, model_, std::move(socket), *process, unflushed_);
    }
  }
}

void server::read_socket(session& from) {
  using protocol::frame;
  // A topology and what it includes, with their names.
  const frame message = protocol::receive_frame(from.socket(), 2 * limits{}.topology_bytes);
  if (message.what == frame::kind::none) return;
  if (message.what == frame::kind::hang_up) return close(from);
  if (message.what == frame::kind::farewell) {
    from.seat.leaves_on_purpose = true;
    return;
  }
  if (!std::exchange(from.awake, true)) awake_.push_back(&from);
  if (message.what == frame::kind::doorbell) return;
  const auto question = message.body ? protocol::decode<protocol::call>(*message.body) : std::nullopt;
  if (!question) {
    send_frame(from.socket(),
               message.body ? error{errc::invalid_argument, "the fabric knows no such call"} : message.body);
    return close(from);
  }
  unique_fd attached;
  auto answer = calls_.serve(from, *question, attached);
  if (!answer && answer.error().code() == errc::in_use) {
    close_departed(&from);
    answer = calls_.serve(from, *question, attached);
  }
  flush();  // So that whoever hears of a change finds its effects in place.
  if (!send_frame(from.socket(), answer, attached.get())) close(from);
}

void server::move_packets() {
  const auto has_work = [this] { return std::ranges::any_of(awake_, &session::has_packets); };
  // While devices take their time, clients are waiting too, and need the core more when that is over.
  const auto may_spin = [this] {
    const time_point due = fabric_->next_deadline();
    return due == never || due > fabric_->now() + std::chrono::milliseconds{5};
  };
  bool busy = true;
  for (unsigned turn = 0; busy && turn < turns_between_polls; ++turn) {
    if (turn > 0 || model_.hosts().next_turn() != never) fabric_->catch_up();
    std::size_t moved = unflushed_.size();
    for (session* next : awake_) moved += next->drain(packets_per_turn);
    std::vector<session*> corrupt;
    std::ranges::copy_if(awake_, std::back_inserter(corrupt), &session::corrupt);
    for (session* next : corrupt) close(*next);
    flush();
    busy = moved != 0 && (has_work() || (may_spin() && spinner_.wait_for(has_work)));
  }

  std::erase_if(awake_, [](session* next) { return !(next->awake = next->has_packets() || !next->sleep()); });
}

void server::flush() {
  for (session* next : unflushed_) next->flush();
  unflushed_.clear();
}

// Before a refusal: what stands in the way may have left a moment ago, and not been noticed yet.
void server::close_departed(const session* except) {
  std::vector<pollfd> sockets;
  for (const auto& [socket, client] : sessions_) {
    if (&client != except) sockets.push_back({.fd = socket, .events = POLLRDHUP, .revents = 0});
  }
  ::poll(sockets.data(), sockets.size(), 0);
  for (const pollfd& next : sockets) {
    if (next.revents != 0) close(sessions_.at(next.fd));
  }
}

void server::close(session& ended) {
  ended.drain_all();  // A program's last reply or ACK is often still in its ring when it exits.
  std::erase(awake_, &ended);
  sessions_.erase(ended.socket());
}

}  // namespace madbind::sim
