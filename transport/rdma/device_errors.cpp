#include "transport/rdma/device_errors.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "transport/base/posix.hpp"

namespace madbind::rdma {

error no_device_error(std::string_view module) {
  std::error_code unreadable;
  if (std::filesystem::is_empty("/sys/class/infiniband", unreadable) || unreadable) {
    return {errc::no_such_port,
            "this machine has no RDMA device; if it has an adapter, load its driver (such as mlx5_ib)"};
  }
  return {
      errc::no_such_port,
      fmt::format("no RDMA device can be used; load the kernel module (modprobe {}), install the devices' libraries "
                  "(Debian: ibverbs-providers), and check the permissions in /dev/infiniband",
                  module)};
}

error open_error(std::string_view files, int number) {
  const error_code code = base::errno_code(number);
  const bool denied = number == EACCES || number == EPERM;
  return {code,
          fmt::format(
              "{}: {}; {}", files, code.message(),
              denied ? "run as root, or have a udev rule give your user access to these files"
                     : "check that its kernel module is loaded, and in a container that /dev/infiniband is passed in")};
}

}  // namespace madbind::rdma
