#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstddef>
#include <cstdint>

#include <madbind/message.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind::txn {

/// A device's node GUID, or until that is known a hash of the way to it.
enum class device_key : std::uint64_t {};

/// Which routes and LIDs end at one device, as passing replies have shown it.
///
/// It holds cables, not routes. So one reply places every route that crosses that cable, in either direction, and one
/// correction moves all that lies beyond it. A wrong or missing entry costs only speed.
class fabric_map {
public:
  /// Both ends of every cable and every LID of the largest subnet, in 12 MB. Past that, it starts afresh.
  static constexpr std::size_t most_entries = 430'000;

  struct place {
    device_key device{};
    bool known = false;
    /// The last step there: a LID, or the near end of a cable.
    std::uint64_t step = 0;
    bool by_cable = false;
    /// Where that cable starts, if that is known.
    device_key before{};
    bool before_known = false;
  };

  [[nodiscard]] place locate(const message& smp) const noexcept;

  /// Whether this PortInfo says that a cable is gone, or gives the device's LID.
  [[nodiscard]] static bool tells_anything(std::uint8_t port, const wire::port_info& answer) noexcept;

  void learn(const place& asked, const wire::node_info& answer);
  void learn(const place& asked, std::uint8_t port, const wire::port_info& answer);
  void clear() noexcept;

  /// Rises with each change, so while it stays the same, so does what locate() says.
  [[nodiscard]] std::uint64_t version() const noexcept { return version_; }
  [[nodiscard]] std::size_t size() const noexcept { return ends_.size(); }

private:
  struct far_end {
    device_key device{};
    std::uint64_t way_back = 0;

    friend bool operator==(const far_end&, const far_end&) = default;
  };

  void take(place& from, std::uint64_t step) const noexcept;
  void record(std::uint64_t step, far_end end);
  void forget(std::uint64_t step) noexcept;

  boost::unordered_flat_map<std::uint64_t, far_end> ends_;
  std::uint64_t version_ = 1;
};

}  // namespace madbind::txn
