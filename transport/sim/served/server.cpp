#include "transport/sim/served/server.hpp"

#include <fcntl.h>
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
#include "transport/sim/served/flat_topology.hpp"
#include "transport/sim/served/socket.hpp"
#include "transport/sim/topology/saved_format.hpp"

namespace madbind::sim {
namespace {

using base::unique_fd;

// Small enough that one busy client does not hold up the others.
constexpr std::uint32_t packets_per_turn = 64;
constexpr unsigned turns_between_polls = 16;

bool watch(int poller, int descriptor) noexcept {
  epoll_event interest{.events = EPOLLIN, .data = {.fd = descriptor}};
  return ::epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

bool send_reply(int socket, const result<protocol::reply>& outcome, int attached = -1) {
  protocol::reply answer = outcome ? *outcome : protocol::reply{};
  if (!outcome) {
    const error cause = outcome.error();
    answer.error = cause.code().category() == mad_category() ? cause.code().value() : raw(errc::fabric_unreachable);
    answer.explanation.assign(cause.message());
  }
  return send_message(socket, std::as_bytes(std::span{&answer, 1}), attached);
}

result<protocol::reply> share_snapshot(const model& fabric, unique_fd& attached) {
  const std::string text = saved_text(fabric.snapshot());
  result<unique_fd> memory = share_bytes(text);
  if (!memory) return error{errc::fabric_unreachable, "the fabric " + memory.error().message()};
  attached = std::move(*memory);
  return protocol::reply{.number = static_cast<std::uint32_t>(text.size())};
}

}  // namespace

server::server(topology layout, const server_options& options)
    : model_{std::move(layout), options.seed},
      most_clients_{options.most_clients},
      beside_{options.beside},
      clock_{options.clock} {}

result<std::unique_ptr<server>> server::start(topology layout, const server_options& options) try {
  if (const result<void> room = check_memory_for(layout, options.starts_up); !room) return room.error();
  std::unique_ptr<server> made{new server{std::move(layout), options}};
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
  const std::scoped_lock lock{mutex_};
  has_given_up_ = true;
  listener_.reset();
  for (const auto& [socket, client] : sessions_) ::shutdown(socket, SHUT_RDWR);
}

result<void> server::prepare(const server_options& options) {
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
  (void)model_.apply(loop_checks(options.checks_loops));
  if (const auto up = options.starts_up ? model_.apply({fault_kind::bring_up}) : result<void>{}; !up) return up.error();
  if (beside_ != nullptr) {
    if (!watch(poller_.get(), beside_->descriptor())) return base::errno_error("cannot start the fabric");
    beside_->start(model_);
  }
  if (!options.capture.empty()) {
    auto capture = capture::pcap_file::create(options.capture, capture::pcap_file::clock::steady);
    if (!capture) return capture.error();
    capture_ = std::move(*capture);
    model_.watch([this](time_point when, const packet& sent) { capture_->write(when, sent); });
  }
  if (options.embed_spec.empty()) return {};
  auto memory = make_shared_memory(sizeof(protocol::embedding));
  if (!memory) return memory.error();
  embedding_memory_ = std::move(*memory);
  embedding_ = base::map_shared<protocol::embedding>(embedding_memory_.get());
  if (!embedding_) return base::errno_error("cannot start the fabric");
  embedding_->seed = options.seed;
  embedding_->starts_up = options.starts_up;
  embedding_->checks_loops = options.checks_loops;
  embedding_->spec.assign(options.embed_spec);
  embedding_->capture.assign(options.capture);
  return {};
}

server::~server() {
  if (!thread_.joinable()) return;
  ::eventfd_write(stop_.get(), 1);
  thread_.join();
}

result<void> server::set_loss(double probability) {
  const std::scoped_lock lock{mutex_};
  if (embedding_) embedding_->loss = probability;
  return model_.apply(loss_of(probability));
}

result<statistics> server::finish() {
  const std::scoped_lock lock{mutex_};
  if (has_given_up_) return out_of_memory();
  if (capture_) capture_->drain();
  return protocol::restore(report());
}

statistics server::stats() {
  const std::scoped_lock lock{mutex_};
  return report().stats;
}

flat_report server::report() {
  if (capture_) capture_->flush();
  return embedding_ ? embedding_->report : flat_report{model_.stats(), capture_ ? capture_->failure() : 0};
}

void server::run() {
  std::array<epoll_event, 64> events{};
  for (;;) {
    const int count = ::epoll_wait(poller_.get(), events.data(), events.size(), awake_.empty() ? -1 : 0);
    const std::scoped_lock lock{mutex_};
    model_.advance(now());
    for (const epoll_event& event : std::span{events}.first(static_cast<std::size_t>(std::max(count, 0)))) {
      const int ready = event.data.fd;
      if (ready == stop_.get()) return;
      if (ready == timer_.get()) timer_set_for_ = {};  // It stays readable until it is set again.
      if (ready == listener_.get()) accept_clients();
      if (beside_ != nullptr && ready == beside_->descriptor()) beside_->serve(model_);
      if (const auto found = sessions_.find(ready); found != sessions_.end()) read_socket(found->second);
    }
    move_packets();
    if (awake_.empty()) prepare_to_sleep();
  }
}

void server::prepare_to_sleep() {
  if (capture_) capture_->flush();
  if (capture_ && capture_->is_behind()) {
    epoll_event room{.events = EPOLLOUT | EPOLLONESHOT, .data = {.fd = capture_->descriptor()}};
    if (::epoll_ctl(poller_.get(), EPOLL_CTL_MOD, capture_->descriptor(), &room) != 0)
      ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, capture_->descriptor(), &room);
  }
  const time_point due = model_.next_deadline();
  if (due != std::exchange(timer_set_for_, due)) base::set_timer(timer_.get(), clock_.real_time(due));
}

void server::accept_clients() {
  for (std::uint32_t accepted = 0; accepted < packets_per_turn; ++accepted) {
    const auto accept = [this] { return unique_fd{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}; };
    unique_fd socket = accept();
    if (!socket && (errno == EMFILE || errno == ENFILE)) {
      spare_.reset();
      send_reply(accept().get(),
                 error{errc::queue_full, "the fabric's process is out of descriptors; raise its ulimit -n"});
      spare_ = unique_fd{::eventfd(0, EFD_CLOEXEC)};
    }
    if (!socket) return;
    const int descriptor = socket.get();
    const std::optional<pid_t> process = peer_of_same_user(descriptor);
    if (!process) continue;
    if (sessions_.size() >= most_clients_) close_departed(nullptr);
    if (sessions_.size() >= most_clients_) {
      send_reply(descriptor,
                 error{errc::queue_full,
                       fmt::format("the fabric has {} clients already (the limit fabric_clients)", most_clients_)});
    } else if (watch(poller_.get(), descriptor)) {
      sessions_.try_emplace(descriptor, model_, std::move(socket), *process, unflushed_);
    }
  }
}

void server::read_socket(session& from) {
  protocol::request question;
  unique_fd given;
  const auto size = receive_message(from.socket(), std::as_writable_bytes(std::span{&question, 1}), &given);
  if (!size) return;
  if (*size == 0) return close(from);
  if (!std::exchange(from.awake, true)) awake_.push_back(&from);
  if (*size == 1) return;
  if (*size != sizeof(question) || question.version != protocol::version) {
    send_reply(from.socket(), error{errc::fabric_unreachable, "the fabric is run by another version of madbind"});
    return close(from);
  }
  unique_fd attached;
  auto answer = serve(from, question, given.get(), attached);
  if (!answer && answer.error().code() == errc::in_use) {
    close_departed(&from);
    answer = serve(from, question, given.get(), attached);
  }
  flush();  // So that whoever hears of a change finds its effects in place.
  if (!send_reply(from.socket(), answer, attached.get())) close(from);
}

result<protocol::reply> server::serve(session& from, const protocol::request& question, int given,
                                      unique_fd& attached) {
  if (question.verb == protocol::verb::find_node) {
    const result<port_ref> found = model_.layout().find(question.name.view());
    return found ? result<protocol::reply>{protocol::reply{.node = found->node, .clock = clock_}} : found.error();
  }
  if (embedding_ && embedder_.value_or(from.process()) != from.process()) {
    return error{errc::in_use, fmt::format("the fabric is embedded in process {}, and no other can attach; leave out "
                                           "--embedded to share it",
                                           embedder_.value_or(0))};
  }
  switch (question.verb) {
    case protocol::verb::locate:
    case protocol::verb::detail: return locate(from, question, attached);
    case protocol::verb::report: return protocol::reply{.report = report()};
    case protocol::verb::describe_client: return describe_client(question.number);
    case protocol::verb::snapshot: return share_snapshot(model_, attached);
    case protocol::verb::describe_violation: return describe_violation(question.number);
    case protocol::verb::readiness: return describe_readiness();
    case protocol::verb::add: return add(question, given);
    case protocol::verb::apply_fault: {
      const result<void> applied = model_.apply(protocol::restore(question));
      return applied ? result<protocol::reply>{protocol::reply{}} : applied.error();
    }
    default: return from.serve(question, attached);
  }
}

result<protocol::reply> server::add(const protocol::request& order, int given) {
  if (order.number > limits{}.topology_bytes) return error{errc::bad_topology, "that is too much to add at once"};
  const result<std::string> bytes = read_shared(given, order.number);
  const result<topology> part = bytes ? protocol::restore_part(*bytes) : bytes.error();
  const result<void> room = part ? check_memory_for(*part) : part.error();
  const result<void> added = room ? model_.add(*part, order.node) : room;
  return added ? result<protocol::reply>{protocol::reply{}} : added.error();
}

protocol::reply server::describe_violation(std::uint32_t rank) const {
  const std::vector<violation> all = model_.violations();
  protocol::reply answer{.number = static_cast<std::uint32_t>(all.size())};
  if (rank >= all.size()) return answer;
  answer.explanation.assign(all[rank].first);
  answer.violation_count = all[rank].count;
  answer.violation_kind = raw(all[rank].kind);
  return answer;
}

protocol::reply server::describe_readiness() {
  const readiness& found = model_.readiness();
  protocol::reply answer{.number = found.has_leftovers ? 1U : 0U};
  answer.explanation.assign(found.obstacle);
  return answer;
}

protocol::reply server::describe_client(std::uint32_t rank) {
  const std::span<client* const> clients = model_.agents().clients();
  protocol::reply answer{.number = static_cast<std::uint32_t>(clients.size())};
  if (rank < clients.size()) answer.client = protocol::flatten(model_.agents().describe(*clients[rank]));
  return answer;
}

result<protocol::reply> server::locate(const session& from, const protocol::request& question, unique_fd& attached) {
  const result<port_ref> home = model_.layout().find(question.name.view());
  if (!home) return home.error();
  const std::vector<const port*> ports = model_.ports_at(*home);
  if (question.number >= ports.size()) return error{errc::no_such_port, "the simulated node has no such port"};
  if (embedding_) {
    attached = unique_fd{::fcntl(embedding_memory_.get(), F_DUPFD_CLOEXEC, 0)};
    if (!attached) return base::errno_error("cannot hand the fabric over");
    embedder_ = from.process();
  }
  return protocol::reply{
      .node = home->node,
      .number = static_cast<std::uint32_t>(ports.size()),
      .port = protocol::flatten(*ports[question.number]),
      .details = question.verb == protocol::verb::detail ? details_of(*ports[question.number]) : flat_details{}};
}

void server::move_packets() {
  const auto has_work = [this] { return std::ranges::any_of(awake_, &session::has_packets); };
  // While devices take their time, clients are waiting too, and need the core more when that is over.
  const auto may_spin = [this] {
    const time_point due = model_.next_deadline();
    return due == never || due > now() + std::chrono::milliseconds{5};
  };
  bool busy = true;
  for (unsigned turn = 0; busy && turn < turns_between_polls; ++turn) {
    if (turn > 0) model_.advance(now());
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
