#include "txn/time_wait_table.hpp"

#include <utility>

namespace madbind::txn {
namespace {

// Past this the oldest goes early, which costs its peer at most the repair of one lost ACK.
constexpr std::size_t most_entries = 32768;

}  // namespace

time_point time_wait_table::expiry_of(const reception& entry, time_point now) const noexcept {
  const bool lingers = entry.receiver && !entry.receiver->failure();
  return lingers ? entry.receiver->deadline() : now + shared_.settings.rmpp.ack_timeout;
}

void time_wait_table::keep(std::unique_ptr<reception> ended, time_point now) {
  const time_point until = expiry_of(*ended, now);
  insert(std::move(ended), until);
}

void time_wait_table::block(const transaction_key& key, agent_id agent, time_point until) {
  if (time_waits_.contains(key)) return;
  auto entry = std::make_unique<reception>();
  entry->key = key;
  entry->agent = agent;
  insert(std::move(entry), until);
}

void time_wait_table::insert(std::unique_ptr<reception> entry, time_point until) {
  if (time_waits_.size() >= most_entries) erase(by_age_.front());
  timers_.set(*entry, until);
  by_age_.push_back(*entry);
  const transaction_key key = entry->key;
  time_waits_.insert_or_assign(key, std::move(entry));
}

reception* time_wait_table::find(const transaction_key& key) noexcept {
  if (time_waits_.empty()) return nullptr;
  const auto found = time_waits_.find(key);
  return found == time_waits_.end() ? nullptr : found->second.get();
}

void time_wait_table::erase(const reception& entry) noexcept { time_waits_.erase(time_waits_.find(entry.key)); }

void time_wait_table::erase_agent(agent_id agent) noexcept {
  boost::unordered::erase_if(time_waits_, [agent](const auto& entry) { return entry.second->agent == agent; });
}

// A responder that saw our request twice answers twice. Its new window is one segment, so the old final ACK would be
// a fault, with status 123. The window is opened first, and then all is acknowledged, so nothing need be sent again.
bool time_wait_table::dismiss_second_reply(const reception& entry, const wire::mad& first) {
  const std::size_t length = first.rmpp.length_or_window;
  const auto announced = static_cast<std::uint32_t>((length + rmpp::payload_size - 1) / rmpp::payload_size);
  const std::uint32_t last = announced != 0 ? announced : entry.receiver->last_segment();
  if (last == 1 && entry.receiver->last_segment() == 1) return false;
  for (const std::uint32_t segment : {1U, last}) {
    const wire::mad ack = rmpp::make_ack(wire::bytes_of(first), rmpp::role::data_receiver, segment, last);
    shared_.send_control(entry.agent, entry.peer, ack);
  }
  return true;
}

void time_wait_table::handle(reception& entry, const wire::mad& mad, time_point now) {
  if (!entry.receiver || entry.receiver->failure()) {
    ++shared_.counters.dropped_unmatched;
    return;
  }
  if (entry.key.ours && rmpp::starts_transfer(mad) && dismiss_second_reply(entry, mad)) return;
  shared_.feed(entry, mad, 0, now);
  timers_.set(entry, expiry_of(entry, now));
  if (entry.plain_reply && mad.rmpp.type == rmpp::packet_type::ack && mad.rmpp.segment == 0) {
    shared_.send_control(entry.agent, entry.peer, *entry.plain_reply);
  }
}

void time_wait_table::handle_time(time_point now) noexcept {
  while (const timer* due = timers_.pop_due(now)) erase(static_cast<const reception&>(*due));
}

}  // namespace madbind::txn
