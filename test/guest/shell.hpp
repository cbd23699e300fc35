#pragma once

#include <cstdlib>
#include <stdexcept>

namespace madbind::test {

inline void shell(const char* command) {
  // NOLINTNEXTLINE(cert-env33-c): the commands are literals, and this is how an administrator does it.
  if (std::system(command) != 0) throw std::runtime_error{command};
}

}  // namespace madbind::test
