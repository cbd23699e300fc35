// The fabric in the caller's own process: a send is carried on the sending thread.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "transport/base/process.hpp"
#include "transport/base/time_scale.hpp"
#include "transport/capture/pcap_file.hpp"
#include "transport/sim/embedded/fabric_access.hpp"
#include "transport/sim/fabric/model.hpp"

namespace madbind::sim {

struct embedding_options {
  std::uint64_t seed = 1;
  std::shared_ptr<time_source> time{};      ///< Null for real time.
  base::time_scale scale{};                 ///< Of real time.
  std::shared_ptr<fabric_report> mirror{};  ///< If set, it is brought up to date after every change.
};

/// The living hosts, as the fabric sees them. They run under its lock, and need no thread.
class residents {
public:
  residents() = default;
  residents(const residents&) = delete;
  residents& operator=(const residents&) = delete;
  virtual ~residents() = default;

  /// Does a bounded share of their work. The model's host_register says when it is due.
  virtual void take_turn() = 0;
};

/// Whoever waits for the fabric's deadlines and flushes its capture, in place of the fabric itself.
class attendant {
public:
  /// On whichever thread has had the lock.
  virtual void before_unlock() = 0;

protected:
  ~attendant() = default;
};

/// A model that several threads can use.
class embedded_fabric final : public fabric_access, public std::enable_shared_from_this<embedded_fabric> {
public:
  using wake_function = std::shared_ptr<const std::function<void()>>;

  static result<std::shared_ptr<embedded_fabric>> make(topology layout, embedding_options options);
  embedded_fabric(topology layout, embedding_options options);
  ~embedded_fabric() override;

  /// Holds the lock, unless its thread has that already. Clients are woken once it is released, since they may come
  /// straight back.
  class locked {
  public:
    explicit locked(embedded_fabric& fabric);
    locked(const locked&) = delete;
    locked& operator=(const locked&) = delete;
    ~locked();

    model& operator*() const noexcept { return fabric_.model_; }
    model* operator->() const noexcept { return &fabric_.model_; }

  private:
    embedded_fabric& fabric_;
    std::unique_lock<std::mutex> lock_;
  };
  [[nodiscard]] locked lock() { return locked{*this}; }

  // Call these with the lock held.
  void wake_soon(wake_function wake) { to_wake_.push_back(std::move(wake)); }
  void capture_to(std::unique_ptr<capture::pcap_file> file);
  [[nodiscard]] capture::pcap_file* capture() const noexcept { return capture_.get(); }
  void settle(std::unique_ptr<residents> hosts) noexcept { residents_ = std::move(hosts); }
  /// Null gives the job back to the fabric.
  void be_attended_by(attendant* next) noexcept { attendant_ = next; }
  /// Moves the model to the present, and gives the hosts a turn if that is due. Call it by next_deadline().
  void catch_up();
  [[nodiscard]] time_point next_deadline() noexcept {
    return std::min(model_.next_deadline(), model_.hosts().next_turn());
  }
  [[nodiscard]] fabric_report report() const noexcept;
  /// The channel must not outlast the fabric. `wake` is called under the lock.
  std::unique_ptr<channel> open_for_host(port& end, std::function<void()> wake);

  /// No time passes in the model from now on. It is for when memory has run out, and may have left that half changed.
  void stop() noexcept { has_stopped_ = true; }
  [[nodiscard]] bool has_stopped() const noexcept { return has_stopped_; }
  [[nodiscard]] time_point now() const;
  [[nodiscard]] const base::time_scale& scale() const noexcept { return options_.scale; }
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  /// Waits for the capture's reader. For a fabric that is never destroyed.
  void finish_capture();

  result<std::vector<port_status>> ports_at(std::string_view node) override { return lock()->ports_at(node); }
  result<std::vector<base::adapter>> adapters_of(std::string_view server) override {
    return lock()->adapters_of(server);
  }
  /// In embedded_channel.cpp, as open_for_host is.
  result<std::unique_ptr<node_channel>> open(std::string_view node, std::uint8_t port, const opening& as,
                                             std::function<void()> wake) override;
  result<void> apply(const fault& wanted) override;
  result<void> add(const std::vector<source_file>& part, std::size_t most_nodes) override {
    return add_to(*lock(), part, most_nodes);
  }
  result<void> set_hook(std::string_view node, packet_hook hook) override;
  result<statistics> stats() override;
  result<std::vector<violation>> violations() override { return lock()->violations(); }
  result<sim::readiness> readiness(std::uint32_t round) override;
  result<std::vector<client_info>> clients() override { return lock()->agents().describe_clients(); }
  result<host_report> hosts() override { return lock()->hosts().report(); }
  result<inspect::snapshot> snapshot() override { return lock()->snapshot(); }
  [[nodiscard]] std::shared_ptr<time_source> time() const override { return options_.time; }

private:
  void set_alarm();

  std::uint64_t id_ = (std::uint64_t{std::random_device{}()} << 32U) | std::random_device{}();
  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;  ///< Of the lock.
  std::atomic<bool> has_stopped_ = false;
  base::process_mark process_;
  embedding_options options_;
  std::unique_ptr<capture::pcap_file> capture_;
  std::vector<wake_function> to_wake_;  ///< It outlasts the model, whose hooks end up here.
  model model_;
  std::unique_ptr<residents> residents_;
  attendant* attendant_ = nullptr;
  std::unique_ptr<time_source::alarm> alarm_;
  time_point alarm_set_for_ = never;
};

}  // namespace madbind::sim
