// What a transport implements. A transport moves MADs and knows nothing of transactions; it needs no Asio, because
// the vendor does the waiting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include <madbind/address.hpp>
#include <madbind/detail/config.hpp>
#include <madbind/error.hpp>
#include <madbind/port.hpp>
#include <madbind/types.hpp>
#include <madbind/wire/mad.hpp>

namespace madbind {

/// Which requests an agent receives. One without methods only asks.
struct agent_spec {
  madbind::mgmt_class mgmt_class{};
  std::uint8_t class_version = 0;
  method_set methods{};
  std::uint32_t oui = 0;

  /// For a transport that routes requests itself.
  [[nodiscard]] MADBIND_API bool claims(const wire::mad& request) const;
  [[nodiscard]] MADBIND_API bool conflicts_with(const agent_spec& other) const noexcept;
};

struct outgoing_packet {
  agent_id agent{};
  address peer{};
  std::span<const std::byte> bytes{};  ///< Valid during the call only.
  duration reply_timeout{};            ///< How long a reply is awaited; zero if none is.
};

struct send_result {
  std::size_t accepted = 0;
  /// Why the packet after those failed. With no error, a short count is back-pressure: the rest is offered again
  /// once the channel has signalled.
  error_code error{};
};

/// Takes what a channel has to report.
class MADBIND_API channel_sink {
public:
  virtual void on_packet(agent_id agent, const address& source, std::span<const std::byte> bytes) = 0;
  /// The reply timeout of the packet that began with `sent` has lapsed.
  virtual void on_expired(agent_id agent, const wire::mad_header& sent) = 0;
  /// The port may have changed. The vendor works out what did.
  virtual void on_port_changed(const port_info& now, bool reregister) = 0;
  /// The port has vanished. The channel is destroyed without further calls.
  virtual void on_gone(const error& cause) = 0;

protected:
  ~channel_sink() = default;
};

/// An open port. Calls never overlap. send, receive and arm must not block.
///
/// The upper half of the TID belongs to the channel. It overwrites it with a number for the agent in every packet
/// for which wire::is_response is false, and hands responses to the agent whose number they carry.
class MADBIND_API channel {
public:
  channel() = default;
  channel(const channel&) = delete;
  channel& operator=(const channel&) = delete;
  virtual ~channel() = default;

  [[nodiscard]] virtual madbind::capabilities capabilities() const = 0;

  /// The port as it was when opened. Later changes go to the sink.
  [[nodiscard]] virtual port_info port() const = 0;

  /// Fails with errc::in_use if one of the methods has an owner. An id is never given out twice.
  virtual result<agent_id> register_agent(const agent_spec& spec) = 0;
  virtual void unregister_agent(agent_id agent) = 0;

  /// Sets or clears the port's IsSM bit. Destroying the channel clears it too.
  virtual result<void> set_sm(bool is_sm) = 0;

  /// For a channel with the multicast capability. Each attach is undone by one detach.
  virtual result<void> attach_group(const gid& /*group*/, lid /*group_lid*/) {
    return error{errc::unsupported, "multicast needs a private queue pair"};
  }
  virtual void detach_group(const gid& /*group*/, lid /*group_lid*/) {}

  /// A packet of an agent that is not registered fails.
  virtual send_result send(std::span<const outgoing_packet> packets) = 0;

  /// Reports a bounded batch of what is waiting, and returns whether more may be. The sink does not call back.
  virtual bool receive(channel_sink& sink) = 0;

  /// The vendor is about to sleep. Returns false if there is work already. Otherwise the channel must signal when
  /// it has something to report, or room again after a short send: by making its descriptor readable, or by
  /// calling the `wake` function that it was opened with.
  virtual bool arm() = 0;

  /// The user holds `guard` in every call. send() may from now on unlock it for a system call, in which a thread often
  /// loses its core to the one that takes the reply. Only receive() and arm() are called meanwhile, and a port that has
  /// gone must be reported again afterwards.
  virtual void unlock_while_sending(std::mutex& /*guard*/) {}

  /// The same for the channel's whole life, or -1 for none. The channel keeps it open.
  [[nodiscard]] virtual int descriptor() const { return -1; }
};

/// A clock other than the machine's, such as simulated time.
class MADBIND_API time_source {
public:
  /// Never rings after it is destroyed.
  class alarm {
  public:
    virtual ~alarm() = default;
    /// Replaces the earlier setting; `never` clears it.
    virtual void set(time_point when) = 0;
  };

  virtual ~time_source() = default;

  [[nodiscard]] virtual time_point now() const = 0;
  [[nodiscard]] virtual std::unique_ptr<alarm> make_alarm(std::function<void()> ring) = 0;

  /// Called when a blocking call has nothing left to do. Jumps to the next alarm and rings it; false if none is set.
  virtual bool skip_ahead() = 0;
};

/// One way of reaching local ports.
class MADBIND_API transport {
public:
  transport() = default;
  transport(const transport&) = delete;
  transport& operator=(const transport&) = delete;
  virtual ~transport() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;

  /// In order of preference.
  virtual result<std::vector<port_info>> ports() = 0;

  /// `port` is one that ports() returned. `wake` may be called from any thread, but not under a lock that the
  /// channel's own functions take. A call after the channel has been destroyed does nothing.
  virtual result<std::unique_ptr<channel>> open(const port_info& port, std::function<void()> wake) = 0;

  /// A transport over the same ports, each of whose channels is a new UD queue pair in that partition.
  virtual result<std::shared_ptr<transport>> private_queue_pairs(pkey /*partition*/) {
    return error{errc::unsupported, "the transport has no private queue pairs"};
  }

  /// Null for the machine's steady clock.
  [[nodiscard]] virtual std::shared_ptr<time_source> time() { return nullptr; }
};

}  // namespace madbind
