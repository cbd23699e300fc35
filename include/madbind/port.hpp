#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/detail/config.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/smp.hpp>

namespace madbind {

enum class link_layer : std::uint8_t { infiniband, ethernet };

/// What a transport can do on a port. From `whole_messages` on, they concern only those who write a transport.
struct capabilities {
  bool qp0 = false;         ///< Sends and receives SMPs.
  bool qp1 = false;         ///< Receives the requests that are sent to the port's QP1.
  bool private_qp = false;  ///< Has a queue pair of its own.
  bool multicast = false;
  /// RMPP runs below the transport: a packet with the Active flag is a whole message, in both directions.
  bool whole_messages = false;
  /// A plain request that carries a reply timeout holds its TID until a packet answers it or on_expired reports it.
  /// It is not sent again before then, and the TID of a cancelled one stays out of use.
  bool holds_tids = false;
  /// It notices changes of the port late, so a port that seems inactive is no reason to refuse a message.
  bool polls_port = false;
  /// Looking for input costs it a system call, so the vendor waits for its signal rather than looking after a send.
  bool costly_receive = false;
};

/// A local port as it was at one moment.
struct port_info {
  std::string device{};
  std::uint8_t number = 0;
  madbind::guid guid{};
  madbind::guid node_guid{};
  madbind::link_layer link_layer = madbind::link_layer::infiniband;
  port_state state = port_state::down;
  madbind::lid lid{};
  std::uint8_t lmc = 0;
  madbind::lid sm_lid{};
  std::uint8_t sm_service_level = 0;
  madbind::gid gid{};  ///< The one at index 0.
  std::vector<pkey> pkeys{};
  queue_pair qp{1};       ///< Where peers reach the binds of an open port, SMPs apart.
  std::uint16_t mtu = 0;  ///< In bytes. This and the rate are 0 where the transport does not know them.
  double rate_gbps = 0;
  /// Every message needs a GRH, as on some virtual functions. On umad it is known once the port is open.
  bool grh_required = false;
  /// It stands for a device of which nothing but the name can be read. Only survey() lists such.
  bool unreadable = false;
  /// Tells simulated fabrics apart, since they may have the same GUIDs. Zero on any other transport.
  std::uint64_t fabric_id = 0;
  /// It is on a simulated fabric that has had no SM since it was opened or brought up. Only vendor::ports() sets it.
  bool is_unmanaged = false;

  /// Where the subnet administrator listens.
  [[nodiscard]] MADBIND_API address sm_address() const noexcept;
};

/// What has changed on a port since the last event was taken. Changes add up while nobody waits, so none is lost.
struct port_event {
  bool went_down = false;    ///< It stopped being active.
  bool came_up = false;      ///< It became active.
  bool lid_changed = false;  ///< Or its LMC.
  bool sm_changed = false;
  bool gid_changed = false;
  bool pkeys_changed = false;
  bool reregister = false;  ///< The SM asks clients to subscribe and join again.
  bool gone = false;        ///< The device or fabric has vanished. Bind again when it is back.
  /// It moved among Down, Init and Armed, and neither `went_down` nor `came_up` is set. So any change of state is told.
  bool link_changed = false;

  friend bool operator==(const port_event&, const port_event&) = default;
};

}  // namespace madbind
