#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <madbind/detail/config.hpp>
#include <madbind/limits.hpp>
#include <madbind/port.hpp>
#include <madbind/types.hpp>

namespace madbind {

class transport;

enum class log_level : std::uint8_t { debug, info, warning, error };

/// Called on the vendor's executor with one line, and at a bounded rate. It must not call into the vendor.
using log_sink = std::function<void(log_level, std::string_view)>;

struct vendor_options {
  /// "umad", "verbs" or "sim"; or several, between commas, of which the first that works is used. "auto" is what
  /// MADBIND_TRANSPORT says, else sim inside `madbind run`, else "umad,verbs".
  std::string transport = "auto";
  /// Used instead of `transport` if set: one of your own, or a node of a simulated fabric.
  std::shared_ptr<madbind::transport> custom_transport{};

  /// A transport that lacks any of these on the default port is passed over.
  capabilities needs{};
  /// For umad: leave RMPP to the kernel. MADBIND_RMPP=kernel or madbind overrides it.
  bool kernel_rmpp = false;
  /// For verbs: the partition of the queue pair, whatever an address's P_Key index says.
  pkey partition = default_pkey;

  /// The default port is the first that fits whichever of `port`, `device` and `port_number` are set; an active
  /// InfiniBand one if possible.
  guid port{};
  std::string device{};
  std::optional<std::uint8_t> port_number{};

  madbind::limits limits{};
  rmpp_timing rmpp{};
  log_sink log{};
  /// If not empty, a pcap file for every packet that the vendor sends or receives, with its keys blanked.
  std::string capture{};
  /// For umad: follow only a port's state, and leave its LIDs, GID and P_Keys as they were when it was opened. That
  /// suits a subnet manager, which sets them itself, and spares it loading libibverbs.
  bool watch_state_only = false;
};

/// What a request leaves unset comes from its bind, and what that leaves unset has the default given here.
struct request_options {
  /// The wait for a reply, from when the request is sent. 250 ms.
  std::optional<duration> timeout{};
  /// How often it is sent again after silence or BUSY. 3.
  std::optional<unsigned> retries{};
  /// Each wait is this many times the one before, at least 1. The default is 2.
  std::optional<double> backoff{};
  /// A bound on the whole request, from submission, so that time in the queue counts. None.
  std::optional<duration> deadline{};
  /// How many redirects are followed. With 0 a redirect is delivered as the reply. 4.
  std::optional<unsigned> redirects{};
  /// With false, BUSY is delivered as the reply. True.
  std::optional<bool> retry_busy{};
  /// Whether a reply must fit the request's method, attribute and modifier. True.
  std::optional<bool> validate{};
  /// Use the lower half of the message's own TID, unless it is in use. False: madbind picks one.
  std::optional<bool> keep_tid{};
  /// It waits while this many requests to its destination are in flight. For SMPs, a window that adapts to each
  /// device; else that of the limits.
  std::optional<std::uint32_t> window{};
};

/// How an SA is given its *queries*, which are its requests other than Sets and Deletes. See docs/admission.md.
struct admission_options {
  /// A further query waits while the program holds this many that it has not answered. Zero turns admission off.
  std::size_t places = 64;
  /// A program that answers none of them for this long is taken to keep them, and is given more.
  duration patience = std::chrono::milliseconds{250};
};

struct bind_options {
  /// Zero for the vendor's default port.
  guid port{};
  madbind::mgmt_class mgmt_class{};
  /// Zero for the usual version of the class.
  std::uint8_t class_version = 0;
  /// The requests to receive. Each has one owner on a port. A client leaves it empty.
  method_set methods{};
  /// Required in classes 0x30 to 0x4f. It is written into messages that have none.
  std::uint32_t oui = 0;
  request_options requests{};
  /// Gives the bind a UD queue pair of its own, in that partition: by verbs, or simulated. Its number is port().qp.
  std::optional<pkey> private_qp{};
  /// A bind with no class, for timers, port events and groups. It sends and receives nothing, and so takes none of
  /// the 32 agents that a umad port has.
  bool watch_only = false;
  /// For a bind that receives requests of the SA's class.
  admission_options admission{};
};

}  // namespace madbind
