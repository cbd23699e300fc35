// The fabric in the caller's own process: a send is carried on the sending thread.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include <madbind/transport.hpp>

#include "transport/sim/fabric/model.hpp"

namespace madbind::sim {

/// A model that several threads can use.
class embedded_fabric {
public:
  using wake_function = std::shared_ptr<const std::function<void()>>;

  /// `time` is null for real time. The statistics are copied to `mirror`, if given, after every change.
  embedded_fabric(topology layout, std::uint64_t seed, std::shared_ptr<time_source> time,
                  std::shared_ptr<statistics> mirror = nullptr)
      : model_{std::move(layout), seed}, time_{std::move(time)}, mirror_{std::move(mirror)} {}

  /// Holds the lock. Clients are woken once it is released, since they may come straight back.
  class access {
  public:
    explicit access(embedded_fabric& fabric) : fabric_{fabric}, lock_{fabric.mutex_} {}
    access(const access&) = delete;
    access& operator=(const access&) = delete;
    ~access();

    model* operator->() const noexcept { return &fabric_.model_; }

  private:
    embedded_fabric& fabric_;
    std::unique_lock<std::mutex> lock_;
  };

  /// Call it with the lock held.
  void wake_soon(wake_function wake) { to_wake_.push_back(std::move(wake)); }

  [[nodiscard]] const std::shared_ptr<time_source>& time() const noexcept { return time_; }

private:
  std::mutex mutex_;
  model model_;
  std::vector<wake_function> to_wake_;
  std::shared_ptr<time_source> time_;
  std::shared_ptr<statistics> mirror_;
};

/// The transport of the node that topology::find gives for `node`.
result<std::shared_ptr<transport>> attach_embedded(std::shared_ptr<embedded_fabric> fabric, std::string_view node);

}  // namespace madbind::sim
