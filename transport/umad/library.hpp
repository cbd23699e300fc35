#pragma once

#include <infiniband/umad.h>

#include <madbind/error.hpp>

#include "transport/rdma/loaded_library.hpp"

namespace madbind::umad {

/// The functions of libibumad that the transport uses.
struct library {
  static result<const library*> load();

  rdma::loaded_library file{"libibumad.so.3", "libibumad3"};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name.
#define MADBIND_UMAD_FUNCTION(name) decltype(&::umad_##name) name = file.find<decltype(&::umad_##name)>("umad_" #name)
  MADBIND_UMAD_FUNCTION(init);
  MADBIND_UMAD_FUNCTION(get_ca_device_list);
  MADBIND_UMAD_FUNCTION(free_ca_device_list);
  MADBIND_UMAD_FUNCTION(get_ca);
  MADBIND_UMAD_FUNCTION(release_ca);
  MADBIND_UMAD_FUNCTION(get_port);
  MADBIND_UMAD_FUNCTION(release_port);
  MADBIND_UMAD_FUNCTION(get_issm_path);
  MADBIND_UMAD_FUNCTION(open_port);
  MADBIND_UMAD_FUNCTION(close_port);
  MADBIND_UMAD_FUNCTION(get_fd);
  MADBIND_UMAD_FUNCTION(register2);
  MADBIND_UMAD_FUNCTION(register_oui);
  MADBIND_UMAD_FUNCTION(unregister);
  MADBIND_UMAD_FUNCTION(send);
  MADBIND_UMAD_FUNCTION(recv);
#undef MADBIND_UMAD_FUNCTION
  decltype(&::umad_register) register_class = file.find<decltype(&::umad_register)>("umad_register");
};

inline result<const library*> library::load() {
  static const library& loaded = *new library;  // Never destroyed: threads may still use it when the program exits.
  if (loaded.file.problem().code()) return loaded.file.problem();
  return &loaded;
}

}  // namespace madbind::umad
