#include "txn/remnant_table.hpp"

#include <utility>

namespace madbind::txn {
namespace {

// Past this the oldest goes early, which costs its peer at most the repair of one lost ACK.
constexpr std::size_t most_remnants = 32768;

}  // namespace

time_point remnant_table::expiry_of(const reception& remnant, time_point now) const noexcept {
  const bool lingers = remnant.receiver && !remnant.receiver->failure();
  return lingers ? remnant.receiver->deadline() : now + shared_.settings.rmpp.ack_timeout;
}

void remnant_table::keep(std::unique_ptr<reception> ended, time_point now) {
  const time_point until = expiry_of(*ended, now);
  insert(std::move(ended), until);
}

void remnant_table::block(const transaction_key& key, agent_id agent, time_point until) {
  if (remnants_.contains(key)) return;
  auto remnant = std::make_unique<reception>();
  remnant->key = key;
  remnant->agent = agent;
  insert(std::move(remnant), until);
}

void remnant_table::insert(std::unique_ptr<reception> remnant, time_point until) {
  if (remnants_.size() >= most_remnants) erase(by_age_.front());
  timers_.set(*remnant, until);
  by_age_.push_back(*remnant);
  const transaction_key key = remnant->key;
  remnants_.insert_or_assign(key, std::move(remnant));
}

reception* remnant_table::find(const transaction_key& key) noexcept {
  if (remnants_.empty()) return nullptr;
  const auto found = remnants_.find(key);
  return found == remnants_.end() ? nullptr : found->second.get();
}

void remnant_table::erase(const reception& remnant) noexcept { remnants_.erase(remnants_.find(remnant.key)); }

void remnant_table::erase_agent(agent_id agent) noexcept {
  boost::unordered::erase_if(remnants_, [agent](const auto& entry) { return entry.second->agent == agent; });
}

// A responder that saw our request twice answers twice. Its new window is one segment, so the old final ACK would be
// a fault, with status 123. The window is opened first, and then all is acknowledged, so nothing need be sent again.
bool remnant_table::dismiss_second_reply(const reception& remnant, const wire::mad& first) {
  const std::size_t length = first.rmpp.length_or_window;
  const auto announced = static_cast<std::uint32_t>((length + rmpp::payload_size - 1) / rmpp::payload_size);
  const std::uint32_t last = announced != 0 ? announced : remnant.receiver->last_segment();
  if (last == 1 && remnant.receiver->last_segment() == 1) return false;
  for (const std::uint32_t segment : {1U, last}) {
    const wire::mad ack = rmpp::make_ack(wire::bytes_of(first), rmpp::role::data_receiver, segment, last);
    shared_.send_control(remnant.agent, remnant.peer, ack);
  }
  return true;
}

void remnant_table::handle(reception& remnant, const wire::mad& mad, time_point now) {
  if (!remnant.receiver || remnant.receiver->failure()) {
    ++shared_.counters.dropped_unmatched;
    return;
  }
  if (remnant.key.ours && rmpp::starts_transfer(mad) && dismiss_second_reply(remnant, mad)) return;
  shared_.feed(remnant, mad, 0, now);
  timers_.set(remnant, expiry_of(remnant, now));
  if (remnant.plain_reply && mad.rmpp.type == rmpp::packet_type::ack && mad.rmpp.segment == 0) {
    shared_.send_control(remnant.agent, remnant.peer, *remnant.plain_reply);
  }
}

void remnant_table::handle_time(time_point now) noexcept {
  while (const timer* due = timers_.pop_due(now)) erase(static_cast<const reception&>(*due));
}

}  // namespace madbind::txn
