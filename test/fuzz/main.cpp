// With libFuzzer, MADBIND_FUZZ_TARGET names the target. Without it: fuzz TARGET FILE... replays those inputs.
#include <cstdint>
#include <fstream>
#include <iostream>
#include <map>
#include <span>
#include <sstream>

#include "targets.hpp"

namespace {

auto target_named(std::string_view name) {
  using namespace madbind;
  const std::map<std::string_view, void (*)(fuzz::input)> targets{{"engine", fuzz::engine},
                                                                  {"agents", fuzz::agents},
                                                                  {"channel", fuzz::channel},
                                                                  {"topology", fuzz::topology},
                                                                  {"saved_fabric", fuzz::saved_fabric},
                                                                  {"subnet_list", fuzz::subnet_list},
                                                                  {"db_csv", fuzz::db_csv},
                                                                  {"cable_plan", fuzz::cable_plan},
                                                                  {"table_dump", fuzz::table_dump},
                                                                  {"partition_file", fuzz::partition_file},
                                                                  {"host_list", fuzz::host_list},
                                                                  {"sa_records", fuzz::sa_records},
                                                                  {"resolver_files", fuzz::resolver_files},
                                                                  {"resolver_socket", fuzz::resolver_socket},
                                                                  {"negotiation", fuzz::negotiation},
                                                                  {"link_frames", fuzz::link_frames}};
  return targets.at(name);
}

}  // namespace

#ifdef MADBIND_LIBFUZZER
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = target_named(std::getenv("MADBIND_FUZZ_TARGET"));
  target({{reinterpret_cast<const char*>(data), size}});
  return 0;
}
#else
int main(int argc, char** argv) {
  if (argc < 3) return 2;
  for (const char* path : std::span{argv + 2, argv + argc}) {
    std::ostringstream bytes;
    if (!(bytes << std::ifstream{path, std::ios::binary}.rdbuf())) return 1;
    target_named(argv[1])({bytes.view()});
  }
  std::cout << argc - 2 << " inputs were replayed\n";
}
#endif
