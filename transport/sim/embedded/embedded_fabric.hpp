// The fabric in the caller's own process: a send is carried on the sending thread.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "transport/capture/pcap_file.hpp"
#include "transport/sim/embedded/fabric_access.hpp"
#include "transport/sim/fabric/model.hpp"

namespace madbind::sim {

struct embedding_options {
  std::uint64_t seed = 1;
  std::shared_ptr<time_source> time{};  ///< Null for real time.
  std::unique_ptr<capture::pcap_file> capture{};
  std::shared_ptr<fabric_report> mirror{};  ///< If set, it is brought up to date after every change.
};

/// A model that several threads can use.
class embedded_fabric final : public fabric_access, public std::enable_shared_from_this<embedded_fabric> {
public:
  using wake_function = std::shared_ptr<const std::function<void()>>;

  static result<std::shared_ptr<embedded_fabric>> make(topology layout, embedding_options options);
  embedded_fabric(topology layout, embedding_options options);

  /// Holds the lock. Clients are woken once it is released, since they may come straight back.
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

  /// Call it with the lock held.
  void wake_soon(wake_function wake) { to_wake_.push_back(std::move(wake)); }
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  /// Waits for the capture's reader. For a fabric that is never destroyed.
  void finish_capture();

  result<std::vector<port_status>> ports_at(std::string_view node) override { return lock()->ports_at(node); }
  /// In embedded_channel.cpp.
  result<std::unique_ptr<node_channel>> open(std::string_view node, std::uint8_t port, const opening& as,
                                             std::function<void()> wake) override;
  result<void> apply(const fault& wanted) override;
  result<void> add(const std::vector<source_file>& part, std::size_t most_nodes) override {
    return add_to(*lock(), part, most_nodes);
  }
  result<void> set_hook(std::string_view node, packet_hook hook) override;
  result<statistics> stats() override;
  result<std::vector<violation>> violations() override { return lock()->violations(); }
  result<sim::readiness> readiness(std::uint32_t round) override { return lock()->readiness(round); }
  result<std::vector<client_info>> clients() override { return lock()->agents().describe_clients(); }
  result<inspect::snapshot> snapshot() override { return lock()->snapshot(); }
  [[nodiscard]] std::shared_ptr<time_source> time() const override { return options_.time; }

private:
  void set_alarm();
  [[nodiscard]] fabric_report report() const noexcept;

  std::uint64_t id_ = (std::uint64_t{std::random_device{}()} << 32U) | std::random_device{}();
  std::mutex mutex_;
  std::atomic<std::thread::id> thread_in_hook_;  ///< It has the lock already.
  embedding_options options_;
  std::vector<wake_function> to_wake_;  ///< It outlasts the model, whose hooks end up here.
  model model_;
  std::unique_ptr<time_source::alarm> alarm_;
  time_point alarm_set_for_ = never;
};

}  // namespace madbind::sim
