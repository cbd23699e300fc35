// test_simulation FIRST-SEED COUNT
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <stdexcept>
#include <string>
#include <tuple>

#include "world.hpp"

namespace {

std::size_t live_blocks = 0;
std::array<char, 512> replay{};
std::size_t replay_size = 0;

extern "C" void report_and_die(int number) {
  std::ignore = ::write(STDERR_FILENO, replay.data(), replay_size);
  (void)std::signal(number, SIG_DFL);
  (void)std::raise(number);
}

}  // namespace

// A sanitizer has its own, and finds leaks by itself.
#ifndef MADBIND_SANITIZED
// NOLINTBEGIN(*parameter-name): glibc's parameter names are reserved. Neither messages nor Asio's
// handlers come from operator new.
extern "C" {
void* glibc_realloc(void* memory, std::size_t size) asm("__libc_realloc");
void* glibc_calloc(std::size_t count, std::size_t size) asm("__libc_calloc");
void* glibc_memalign(std::size_t alignment, std::size_t size) asm("__libc_memalign");
void glibc_free(void* memory) asm("__libc_free");

[[gnu::visibility("default")]] void* realloc(void* memory, std::size_t size) noexcept {
  if (memory == nullptr) ++live_blocks;
  return glibc_realloc(memory, size);
}
[[gnu::visibility("default")]] void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  ++live_blocks;
  return glibc_memalign(alignment, size);
}
[[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept { return aligned_alloc(1, size); }
[[gnu::visibility("default")]] void* calloc(std::size_t count, std::size_t size) noexcept {
  ++live_blocks;
  return glibc_calloc(count, size);
}
[[gnu::visibility("default")]] void free(void* memory) noexcept {
  if (memory != nullptr) --live_blocks;
  glibc_free(memory);
}
}
// NOLINTEND(*parameter-name)
#endif

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::uint64_t first = std::stoull(argv[1]);
  const std::uint64_t count = std::stoull(argv[2]);
  for (const int number : {SIGSEGV, SIGABRT, SIGALRM}) (void)std::signal(number, report_and_die);
#ifndef MADBIND_SANITIZED
  // The rogue claims gigabytes, and memory must follow only what it sends.
  constexpr rlimit cap{32 << 20, 32 << 20};
  if (::setrlimit(RLIMIT_DATA, &cap) != 0) return 2;
#endif
  madbind::simulation::tally seen;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    replay_size = (std::string{"to replay it: "} + argv[0] + ' ' + std::to_string(seed) + " 1\n")
                      .copy(replay.data(), replay.size());
    ::alarm(60);  // For a loop in which no simulated time passes.
    try {
      const std::size_t before = live_blocks;
      madbind::simulation::run_world(seed, seen);
      madbind::simulation::run_sweeps(seed, seen);
      madbind::simulation::run_broken_fabrics(seed, seen);
      madbind::simulation::run_links(seed, seen);
      madbind::simulation::run_storm(seed, seen);
      if (live_blocks != before) throw std::logic_error{"memory did not return to where it started"};
    } catch (const std::exception& broken) {
      std::cerr << "seed " << seed << ": " << broken.what() << '\n' << std::string_view{replay.data(), replay_size};
      return 1;
    }
  }
  std::cout << count << " seeds: " << seen.whole << " whole, " << seen.failed << " failed, " << seen.cancelled
            << " cancelled, " << seen.refused << " refused, " << seen.link_messages << " messages on links, "
            << seen.connected_messages << " on rc, " << seen.lookups << " lookups, " << seen.paced << " SMPs paced, "
            << seen.abandoned << " abandoned, " << seen.repeated_early << " repeated early, " << seen.scripted
            << " scripted faults, " << seen.stale << " stale queries\n";
  const bool exercised =
      std::min({seen.whole, seen.failed, seen.cancelled, seen.refused, seen.link_messages, seen.connected_messages,
                seen.lookups, seen.paced, seen.abandoned, seen.repeated_early, seen.scripted, seen.stale}) > 0;
  return exercised || count < 100 ? 0 : 1;
}
