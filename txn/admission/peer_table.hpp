#pragma once

#include <array>
#include <boost/container_hash/hash.hpp>
#include <boost/intrusive/set.hpp>
#include <cstdint>
#include <list>
#include <unordered_map>

#include "txn/admission/report.hpp"
#include "txn/timer_wheel.hpp"
#include "txn/transaction_key.hpp"

namespace madbind::txn::admission {

struct peer;

/// Queries wait apart by this, so that those which can start need not be searched for among those which cannot.
enum class weight : std::uint8_t { get, table, long_table };
inline constexpr std::array all_weights{weight::get, weight::table, weight::long_table};

/// Where a request stands among all that have come for its agent.
struct position {
  std::uint64_t in_inbox = 0;      ///< How many had come before it that do not pass through admission.
  std::uint64_t in_admission = 0;  ///< How many had come before it that do.
};

/// A query that waits. Its timer is for when its sender will have given up.
struct query : timer {
  message request;
  transaction_key key;
  query_kind kind;
  admission::weight weight{};  ///< As it was estimated on arrival.
  peer* from = nullptr;
  time_point arrived{};
  time_point heard{};      ///< When it came, or was last repeated.
  duration longest_gap{};  ///< Between two of its tries. Zero until it has been repeated.
  admission::position position;
  auto_hook flow_hook;
  auto_hook peer_hook;
  std::list<query>::iterator place;
};

/// One peer's waiting queries of one weight. Both lists are in the order of `heard`.
struct flow {
  using queries = hooked_list<query, &query::flow_hook>;

  queries unrepeated;
  queries repeated;
  /// These two place it among the other flows.
  duration service{};
  time_point heard{};
  boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> order_hook;
  auto_hook patient_hook;
};

struct peer {
  /// What it has asked for in one period.
  struct usage {
    std::uint64_t queries = 0;
    duration asked{};
    duration served{};
  };

  peer_key key;
  madbind::lid lid{};
  /// The service time that it has had, on the fair queue's clock.
  duration service{};
  std::size_t waiting = 0;
  std::array<flow, all_weights.size()> flows;
  hooked_list<query, &query::peer_hook> arrivals;
  auto_hook idle_hook;

  std::int64_t period = 0;
  usage current;
  usage previous;
  query_kind mostly;
  duration lead{};  ///< By which that kind has cost more than all the others.
};

/// The peers that have lately sent a query, and what each has asked for.
class peer_table {
public:
  /// A subnet has fewer LIDs than this. Beyond it, the peer that has been idle longest is forgotten.
  static constexpr std::size_t most_peers = 65536;

  peer& find_or_add(const address& source);
  peer* find(const peer_key& key) noexcept;
  /// After a change of its `waiting`.
  void update_idleness(peer& of) noexcept;

  static void note_query(peer& from, const query_kind& kind, duration cost, time_point now) noexcept;
  static void note_service(peer& of, duration held, time_point now) noexcept;
  /// Fills in what the report has of peers.
  void describe(report& into, time_point now) const;

private:
  std::unordered_map<peer_key, peer, boost::hash<peer_key>> peers_;
  hooked_list<peer, &peer::idle_hook> idle_;
};

}  // namespace madbind::txn::admission
