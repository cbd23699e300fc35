#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <madbind/transport.hpp>

#include "transport/base/posix.hpp"
#include "transport/umad/library.hpp"
#include "transport/umad/port_list.hpp"
#include "transport/umad/record.hpp"

namespace madbind::umad {

/// One open umad device. It moves records: a header, then a MAD or a whole message.
class device_file {
public:
  using record_visitor = std::function<void(std::span<const std::byte>)>;

  /// A real device is read and written directly, in batches and without blocking. Anything else, such as what
  /// ibsim's preload library gives, goes through libibumad and a reader thread, which calls `wake`.
  static result<std::unique_ptr<device_file>> open(const library& umad, const device_port& which, bool whole_messages,
                                                   std::function<void()> wake);

  device_file(const device_file&) = delete;
  device_file& operator=(const device_file&) = delete;
  virtual ~device_file() = default;

  /// Returns the device's own number for the agent.
  result<std::uint32_t> register_agent(const agent_spec& spec, bool kernel_rmpp);
  void unregister_agent(std::uint32_t agent) const;
  /// Call it before sending in a class other than the agent's own.
  void expect_replies_in(mgmt_class of);

  /// Whether it has the kernel's timeouts and rules on TIDs. ibsim has neither.
  [[nodiscard]] bool acts_as_kernel() const noexcept { return acts_as_kernel_; }

  /// It changes nothing that read() or arm() use, so those may be called meanwhile.
  virtual send_result write(std::span<const std::span<std::byte>> records) = 0;
  /// Visits a bounded batch, and returns whether more may be waiting.
  virtual bool read(const record_visitor& visit) = 0;
  /// False if there is something to read already.
  virtual bool arm() = 0;
  /// -1 if it signals by calling `wake`.
  [[nodiscard]] virtual int descriptor() const noexcept = 0;

  /// Why the device can no longer be used, if so.
  [[nodiscard]] error_code failure() const noexcept { return failure_; }
  /// For when a write has failed with errc::port_gone.
  void note_gone() noexcept { failure_ = base::errno_code(ENODEV); }

protected:
  device_file(const library& umad, int port_id);

  const library& umad_;
  int port_id_;
  error_code failure_;

private:
  bool acts_as_kernel_ = false;
  std::bitset<256> classes_registered_;
};

/// The file takes over `port_id`.
std::unique_ptr<device_file> make_direct_file(const library& umad, int port_id, bool whole_messages);
std::unique_ptr<device_file> make_threaded_file(const library& umad, int port_id, std::function<void()> wake);

}  // namespace madbind::umad
