// One function for each parser. None may crash, hang or leak, whatever its input.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace madbind::fuzz {

/// Gives zeros once it has run out.
struct input {
  template <class Value>
  Value take() {
    Value value{};
    const std::size_t size = std::min(sizeof(value), rest.size());
    if (size != 0) std::memcpy(static_cast<void*>(&value), rest.data(), size);
    rest.remove_prefix(size);
    return value;
  }

  std::string_view rest;
};

inline void check(bool holds) {
  if (!holds) std::abort();
}

void engine(input bytes);
void agents(input bytes);
void channel(input bytes);
void topology(input text);
void saved_fabric(input text);
void subnet_list(input text);
void db_csv(input text);
void cable_plan(input text);
void table_dump(input text);
void partition_file(input text);
void host_list(input text);
void sa_records(input bytes);
void resolver_files(input text);
void resolver_socket(input bytes);
void negotiation(input bytes);
void link_frames(input bytes);

}  // namespace madbind::fuzz
