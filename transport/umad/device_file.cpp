#include "transport/umad/device_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <cstring>
#include <utility>

#include "transport/base/posix.hpp"
#include "transport/rdma/device_errors.hpp"

namespace madbind::umad {

device_file::device_file(const library& umad, int port_id) : umad_{umad}, port_id_{port_id} {
  // ibsim does not know this flag, and every kernel does.
  umad_reg_attr probe{};
  probe.mgmt_class = raw(mgmt_class::subnet_admin);
  probe.mgmt_class_version = 2;
  probe.flags = UMAD_USER_RMPP;
  std::uint32_t agent = 0;
  const int refusal = umad_.register2(port_id_, &probe, &agent);
  acts_as_kernel_ = refusal != EINVAL;
  if (refusal == 0) unregister_agent(agent);
}

// ibsim's library routes by class, and crashes on a packet of one that has no agent. So there an agent stays.
void device_file::unregister_agent(std::uint32_t agent) const {
  if (acts_as_kernel_) umad_.unregister(port_id_, static_cast<int>(agent));
}

void device_file::expect_replies_in(mgmt_class of) {
  if (!acts_as_kernel_ && !classes_registered_[raw(of)]) (void)register_agent({of, usual_version(of)}, false);
}

result<std::unique_ptr<device_file>> device_file::open(const library& umad, const device_port& which,
                                                       bool whole_messages, std::function<void()> wake) {
  errno = 0;
  const int port_id = umad.open_port(which.device.c_str(), which.number);
  // It returns EIO for any failure of open(), whose cause is still in errno.
  if (port_id < 0) return rdma::open_error("/dev/infiniband/umad*", errno != 0 ? errno : -port_id);
  const int descriptor = umad.get_fd(port_id);
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  struct stat status{};
  if (::fstat(descriptor, &status) == 0 && S_ISCHR(status.st_mode))
    return make_direct_file(umad, port_id, whole_messages);
  try {
    return make_threaded_file(umad, port_id, std::move(wake));
  } catch (const std::system_error& refusal) {
    return base::errno_error("cannot start a thread to read the port", refusal.code().value());
  }
}

result<std::uint32_t> device_file::register_agent(const agent_spec& spec, bool kernel_rmpp) {
  umad_reg_attr wanted{};
  wanted.mgmt_class = raw(spec.mgmt_class);
  wanted.mgmt_class_version = spec.class_version;
  wanted.oui = spec.oui;
  // Also with our own RMPP, because only then are its packets exempt from the kernel's flow control.
  wanted.rmpp_version = has_rmpp(spec.mgmt_class) ? 1 : 0;
  if (wanted.rmpp_version != 0 && !kernel_rmpp) wanted.flags = UMAD_USER_RMPP;
  std::ranges::copy(spec.methods.mask(), std::data(wanted.method_mask));

  std::uint32_t agent = 0;
  int refusal = 0;
  if (acts_as_kernel_) {
    refusal = umad_.register2(port_id_, &wanted, &agent);
  } else {
    std::array<long, 16 / sizeof(long)> methods{};
    std::memcpy(methods.data(), &wanted.method_mask, sizeof(methods));
    wire::be24 oui = spec.oui;
    const int id = has_oui(spec.mgmt_class)
                       ? umad_.register_oui(port_id_, wanted.mgmt_class, 0, oui.data(), methods.data())
                       : umad_.register_class(port_id_, wanted.mgmt_class, spec.class_version, 0, methods.data());
    if (id < 0) refusal = errno != 0 ? errno : -id;
    agent = static_cast<std::uint32_t>(id);
  }
  if (refusal == 0) {
    classes_registered_.set(raw(spec.mgmt_class));
    return agent;
  }

  const error_code code = base::errno_code(refusal);
  const std::string said = fmt::format("{} (errno {})", code.message(), refusal);
  if (refusal == EINVAL && !spec.methods.empty()) {
    return error{errc::in_use, said + "; another program, or the kernel, already receives one of those methods"};
  }
  if (refusal == EPROTONOSUPPORT) return error{code, said + "; the device has no queue pair for this class"};
  if (refusal == ENOMEM) return error{code, said + "; one vendor has at most 32 binds on a umad port"};
  return error{code, said};
}

}  // namespace madbind::umad
