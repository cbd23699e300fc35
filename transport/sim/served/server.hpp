#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "transport/sim/embedded/embedded_fabric.hpp"
#include "transport/sim/served/call_handler.hpp"
#include "transport/sim/served/session.hpp"
#include "transport/sim/served/spinner.hpp"

namespace madbind::sim {

/// Something in the server's own process that works on its fabric directly, such as the ports of a guest's kernel.
class server_extension {
public:
  [[nodiscard]] virtual int descriptor() const = 0;
  /// Before the first client is let in.
  virtual void start(model& fabric) = 0;
  /// On the server's thread, while the descriptor is readable.
  virtual void serve(model& fabric) = 0;

protected:
  ~server_extension() = default;
};

struct server_options {
  std::string name;
  std::uint64_t seed = 1;
  std::size_t most_clients = limits{}.fabric_clients;
  /// If not empty, the fabric is not served: the first process to come is told to build it from this spec.
  std::string embed_spec{};
  std::string embed_tables{};  ///< The files of forwarding tables for that spec, one on each line.
  std::string capture{};       ///< The absolute path of a pcap file to write, if not empty.
  server_extension* beside = nullptr;
  bool starts_up = false;  ///< With LIDs and routes.
  bool checks_loops = false;
  base::time_scale clock{};
  std::string needed_node{};  ///< It does not start unless it has this node.
};

/// Serves a fabric to other processes, from a thread of its own.
class server final : attendant {
public:
  static result<std::unique_ptr<server>> start(topology layout, const server_options& options);
  /// For a fabric in real time that this process uses too. It has its own seed and clock.
  static result<std::unique_ptr<server>> start(std::shared_ptr<embedded_fabric> fabric, const server_options& options);

  server(const server&) = delete;
  server& operator=(const server&) = delete;
  /// Its clients see their ports go away.
  ~server();

  [[nodiscard]] embedded_fabric& fabric() const noexcept { return *fabric_; }
  result<void> set_loss(double probability);
  [[nodiscard]] statistics stats();
  /// Waits for the capture's reader. Fails if the capture is incomplete, or the fabric has run out of memory.
  [[nodiscard]] result<statistics> finish();

private:
  server(std::shared_ptr<embedded_fabric> fabric, const server_options& options);

  result<void> prepare(const server_options& options);
  void run();
  void give_up() noexcept;
  void accept_clients();
  void read_socket(session& from);
  void move_packets();
  void flush();
  void before_unlock() override;
  void prepare_to_sleep();
  [[nodiscard]] fabric_report report();
  void close_departed(const session* except);
  void close(session& ended);

  /// Its lock guards all that follows. Other threads deliver to the sessions too.
  std::shared_ptr<embedded_fabric> fabric_;
  model& model_;
  std::size_t most_clients_;
  server_extension* beside_;
  call_handler calls_{model_, fabric_->scale(), [this] { return report(); }};
  base::unique_fd listener_;
  base::unique_fd poller_;
  base::unique_fd stop_;
  base::unique_fd timer_;
  time_point timer_set_for_ = never;
  base::unique_fd spare_;  ///< Given up for a moment to turn a client away when descriptors run out.

  base::mapping<protocol::embedding> embedding_;

  std::vector<session*> unflushed_;
  /// Long enough to bridge the gaps in a subnet manager's sweep, so that its sends need no doorbell.
  spinner spinner_{std::chrono::microseconds{150}, 3};
  std::vector<session*> awake_;  ///< Those whose rings are looked at without waiting for a doorbell.
  std::map<int, session> sessions_;
  std::thread thread_;
};

}  // namespace madbind::sim
