#pragma once

#include <string_view>

#include <madbind/error.hpp>

namespace madbind::rdma {

/// A library that is loaded on first use, and for good. libmadbind links to none of rdma-core's, so that it runs
/// where they are absent, and under a replacement for one of them.
class loaded_library {
public:
  loaded_library(const char* file, std::string_view package);

  /// Null, with problem() set, if it is missing.
  template <class Function>
  Function find(const char* name) {
    return reinterpret_cast<Function>(find_symbol(name));
  }
  [[nodiscard]] const error& problem() const noexcept { return problem_; }

private:
  void* find_symbol(const char* name);

  void* handle_;
  error problem_;
};

}  // namespace madbind::rdma
