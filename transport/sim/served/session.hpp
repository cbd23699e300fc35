#pragma once

#include <sys/types.h>

#include <deque>
#include <vector>

#include "transport/base/posix.hpp"
#include "transport/sim/fabric/model.hpp"
#include "transport/sim/served/protocol.hpp"
#include "transport/sim/served/ring.hpp"

namespace madbind::sim {

/// The server's side of one client: its socket and, once it has opened a port, its rings. Nothing here waits for
/// the client, whatever it does.
class session final : public client {
public:
  /// The session adds itself to `unflushed` when it has something to publish.
  session(model& fabric, base::unique_fd socket, pid_t process, std::vector<session*>& unflushed) noexcept
      : fabric_{fabric}, socket_{std::move(socket)}, process_{process}, unflushed_{unflushed} {}
  session(const session&) = delete;
  session& operator=(const session&) = delete;
  ~session();

  [[nodiscard]] int socket() const noexcept { return socket_.get(); }
  [[nodiscard]] pid_t process() const noexcept { return process_; }
  [[nodiscard]] bool corrupt() const noexcept { return corrupt_; }

  /// `attached` gets the memory of its rings.
  result<port_info> open(const protocol::open& wanted, base::unique_fd& attached);
  [[nodiscard]] bool is_open() const noexcept { return port_ != nullptr; }

  /// Sends on what the client has queued, up to `most` packets. Returns how many.
  std::uint32_t drain(std::uint32_t most);
  /// The same for everything, before a request that must come after it or when the client has gone.
  void drain_all();

  /// Publishes what was delivered, and wakes the client if it sleeps.
  void flush();

  /// Asks the client for a doorbell. False if there is work already.
  bool sleep() noexcept;
  [[nodiscard]] bool has_packets() const noexcept;

  bool deliver(agent_id agent, const address& source, const wire::mad& mad) override;
  void port_changed(bool reregister) override;

  bool awake = false;  ///< The server's own mark.

private:
  struct open_port {
    base::mapping<protocol::ring_pair> rings;
    protocol::ring_reader in{rings->to_fabric};
    protocol::ring_writer out{rings->to_client};
  };

  std::uint32_t carry(std::uint32_t most);
  protocol::slot& next_slot();
  void mark_unflushed();
  [[nodiscard]] bool held_back() const noexcept;

  model& fabric_;
  base::unique_fd socket_;
  pid_t process_;
  std::vector<session*>& unflushed_;
  std::unique_ptr<open_port> port_;
  std::deque<protocol::slot> backlog_;  ///< What did not fit the client's ring.
  bool listed_unflushed_ = false;
  bool corrupt_ = false;
};

}  // namespace madbind::sim
