#include "transport/sim/served/session.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "transport/sim/served/codec.hpp"
#include "transport/sim/served/socket.hpp"

namespace madbind::sim {
namespace {

// As a client falls behind, first other clients' requests to it are dropped; then its own packets wait, so that
// it cannot cause more replies than it reads; and last, replies are dropped too.
constexpr std::size_t backlog_for_requests = 4096;
constexpr std::size_t backlog_for_sending = 8192;
constexpr std::size_t backlog_for_replies = 16384;

}  // namespace

session::~session() {
  if (port_) fabric_.detach(*this);
  if (listed_unflushed_) std::erase(unflushed_, this);
}

result<port_info> session::open(const protocol::open& wanted, base::unique_fd& attached) {
  if (port_) return error{errc::in_use, "a port is open already"};
  auto memory = make_shared_memory(sizeof(protocol::ring_pair));
  if (!memory) return error{errc::fabric_unreachable, "the fabric " + memory.error().message()};
  auto rings = base::map_shared<protocol::ring_pair>(memory->get());
  if (!rings) return error{errc::fabric_unreachable, "the fabric has no memory for another client"};
  if (const auto seated = fabric_.attach(*this, wanted.node, wanted.port, wanted.as, process_); !seated) {
    return seated.error();
  }
  port_ = std::make_unique<open_port>(open_port{std::move(rings)});
  attached = std::move(*memory);
  return info_of(*seat.end, seat.qp);
}

bool session::held_back() const noexcept { return backlog_.size() >= backlog_for_sending; }

std::uint32_t session::drain(std::uint32_t most) {
  if (!backlog_.empty()) mark_unflushed();
  return held_back() ? 0 : carry(most);
}

void session::drain_all() { carry(protocol::ring::capacity); }

std::uint32_t session::carry(std::uint32_t most) {
  if (!port_ || corrupt_) return 0;
  const std::uint32_t available = port_->in.available();
  corrupt_ = available > protocol::ring::capacity;
  const std::uint32_t count = corrupt_ ? 0 : std::min(available, most);
  for (std::uint32_t taken = 0; taken < count; ++taken) {
    const protocol::slot next =
        port_->in.take(count - taken - 1);  // A copy: the client can still write to the original.
    // A packet of an agent that has just been unregistered is nothing unusual, and vanishes as it would in flight.
    fabric_.send(*this, agent_id{next.agent}, protocol::restore(next.peer),
                 wire::view<wire::mad>(std::span{next.payload}));
  }
  if (count != 0 && port_->in.release()) ring_doorbell(socket());
  return count;
}

void session::mark_unflushed() {
  if (!std::exchange(listed_unflushed_, true)) unflushed_.push_back(this);
}

protocol::slot& session::next_slot() {
  mark_unflushed();
  protocol::slot* direct = backlog_.empty() ? port_->out.claim() : nullptr;
  return direct != nullptr ? *direct : backlog_.emplace_back();
}

bool session::deliver(agent_id agent, const address& source, const wire::mad& mad) {
  if (backlog_.size() >= (wire::is_response(mad.header) ? backlog_for_replies : backlog_for_requests)) return false;
  protocol::slot& slot = next_slot();
  slot.kind = protocol::slot_kind::packet;
  slot.agent = raw(agent);
  slot.peer = protocol::flatten(source);
  std::memcpy(slot.payload.data(), &mad, sizeof(mad));
  return true;
}

void session::port_changed(bool reregister) {
  using protocol::slot_kind;
  // The latest state always gets through. When there is no room it replaces the one before.
  const bool replaces = backlog_.size() > backlog_for_replies && backlog_.back().kind != slot_kind::packet;
  protocol::slot& slot = replaces ? backlog_.back() : next_slot();
  reregister = reregister || (replaces && slot.kind == slot_kind::port_changed_reregister);
  slot.kind = reregister ? slot_kind::port_changed_reregister : slot_kind::port_changed;
  protocol::encode(info_of(*seat.end, seat.qp)).copy(reinterpret_cast<char*>(slot.payload.data()), slot.payload.size());
}

void session::flush() {
  listed_unflushed_ = false;
  for (; !backlog_.empty(); backlog_.pop_front()) {
    protocol::slot* slot = port_->out.claim();
    if (slot == nullptr && !port_->out.sleep()) slot = port_->out.claim();
    if (slot == nullptr) break;
    *slot = backlog_.front();
  }
  if (port_->out.publish()) ring_doorbell(socket());
}

bool session::has_packets() const noexcept { return port_ && !held_back() && port_->in.available() != 0; }

bool session::sleep() noexcept { return !port_ || corrupt_ || held_back() || port_->in.sleep(); }

}  // namespace madbind::sim
