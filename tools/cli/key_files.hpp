// The files in which OpenSM keeps its keys and their places. No message quotes one, since any word of it may be a key.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include <madbind/inspect/walk.hpp>

namespace madbind::tools {

/// An end of a cable: a port GUID, and the port's number.
using cable_end = std::pair<guid, std::uint8_t>;

/// OpenSM's `neighbors`, which has the other end of each cable that it has ever seen.
std::map<cable_end, cable_end> neighbors_in(const std::string& path);

/// Takes the M_Keys from guid2mkey, and from the file `neighbors` beside it which port to expect beyond each cable.
void take_m_keys(const std::string& guid2mkey, inspect::walk_options& into);

/// From a file that has the key alone, or from the line sa_key of an opensm.conf.
std::uint64_t sa_key_in(const std::string& path);

}  // namespace madbind::tools
