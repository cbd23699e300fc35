#include "transport/rdma/loaded_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

namespace madbind::rdma {

loaded_library::loaded_library(const char* file, std::string_view package) : handle_{::dlopen(file, RTLD_NOW)} {
  if (handle_ == nullptr) {
    problem_ = {errc::no_transport, fmt::format("{} cannot be loaded; install it (Debian: {})", file, package)};
  }
}

void* loaded_library::find_symbol(const char* name) {
  if (handle_ == nullptr) return nullptr;
  void* found = ::dlsym(handle_, name);
  if (found == nullptr) problem_ = {errc::no_transport, fmt::format("rdma-core is too old: it lacks {}", name)};
  return found;
}

}  // namespace madbind::rdma
