#include "transport/rdma/port_monitors.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "transport/base/environment.hpp"
#include "transport/base/posix.hpp"
#include "transport/rdma/verbs_devices.hpp"

namespace madbind::rdma {
namespace {

auto what_matters(const ibv_port_attr& port) noexcept {
  return std::tie(port.state, port.lid, port.lmc, port.sm_lid, port.sm_sl, port.active_mtu, port.active_width,
                  port.active_speed);
}

class verbs_monitor final : public monitor {
public:
  verbs_monitor(const verbs::library& verbs, verbs::owned<ibv_context> device, verbs_port_reading read)
      : verbs_{verbs}, device_{std::move(device)}, read_{std::move(read)} {}

  [[nodiscard]] int descriptor() const override { return device_->async_fd; }

  port_news look(const port_info& before) override {
    // Some drivers tell their users nothing when the device is removed, and wait for them to leave.
    if (!take_events(before.number) || ::access(std::data(device_->device->dev_path), F_OK) != 0) return {.gone = true};
    if (const auto now = verbs::query_port(verbs_, *device_, before.number)) {
      changed_ = changed_ || what_matters(*now) != what_matters(last_);
      last_ = *now;
    }
    std::optional<port_info> now = changed_ ? read_(*device_, before) : std::nullopt;
    if (!now) return {};
    changed_ = false;
    return {.now = std::move(now), .reregister = std::exchange(reregister_, false)};
  }

private:
  /// False if the device has gone.
  bool take_events(std::uint8_t number) {
    for (ibv_async_event event{}; verbs_.get_async_event(device_.get(), &event) == 0;) {
      verbs_.ack_async_event(&event);
      if (event.event_type == IBV_EVENT_DEVICE_FATAL) return false;
      if (event.element.port_num != number) continue;
      changed_ = true;
      reregister_ = reregister_ || event.event_type == IBV_EVENT_CLIENT_REREGISTER;
    }
    return errno == EAGAIN;
  }

  const verbs::library& verbs_;
  verbs::owned<ibv_context> device_;
  verbs_port_reading read_;
  ibv_port_attr last_{};
  bool changed_ = true;  ///< The port was read before its events were asked for.
  bool reregister_ = false;
};

class state_monitor final : public monitor {
public:
  explicit state_monitor(base::unique_fd file) noexcept : file_{std::move(file)} {}

  port_news look(const port_info& before) override {
    char digit = 0;  // The text is such as "4: ACTIVE". Past that there is only a brief fault of an active link.
    if (::pread(file_.get(), &digit, 1, 0) != 1) return {};
    const auto state = std::clamp(static_cast<port_state>(digit - '0'), port_state::down, port_state::active);
    if (state == before.state) return {};
    port_info now = before;
    now.state = state;
    return {.now = std::move(now)};
  }

private:
  base::unique_fd file_;
};

class reading_monitor final : public monitor {
public:
  explicit reading_monitor(port_reading read) : read_{std::move(read)} {}

  port_news look(const port_info& before) override { return {.now = read_(before)}; }

private:
  port_reading read_;
};

}  // namespace

std::unique_ptr<monitor> watch_by_verbs(port_info& port, verbs_port_reading read) {
  const auto verbs = verbs::library::load();
  auto device = verbs ? verbs::open_device(**verbs, port.device) : verbs.error();
  if (!device || ::fcntl((*device)->async_fd, F_SETFL, O_NONBLOCK) != 0) return nullptr;
  const auto attributes = verbs::query_port(**verbs, **device, port.number);
  if (!attributes) return nullptr;
  port.grh_required = (attributes->flags & IBV_QPF_GRH_REQUIRED) != 0;
  return std::make_unique<verbs_monitor>(**verbs, std::move(*device), std::move(read));
}

std::unique_ptr<monitor> watch_state(const port_info& port) {
  // A simulated adapter's file would have to be kept up to date for us, which costs more than asking the fabric.
  if (!base::environment(base::fabric_variable).empty()) return nullptr;
  const std::string path = fmt::format("/sys/class/infiniband/{}/ports/{}/state", port.device, port.number);
  base::unique_fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  return file ? std::make_unique<state_monitor>(std::move(file)) : nullptr;
}

std::unique_ptr<monitor> watch_by_reading(port_reading read) {
  return std::make_unique<reading_monitor>(std::move(read));
}

}  // namespace madbind::rdma
