// One run of the whole stack in simulated time. A seed picks both the work and the faults.
#pragma once

#include <cstdint>

namespace madbind::simulation {

/// What the runs have exercised, so that a batch in which nothing happens does not pass.
struct tally {
  std::uint64_t whole = 0;
  std::uint64_t failed = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t refused = 0;
  std::uint64_t link_messages = 0;
  std::uint64_t connected_messages = 0;
  std::uint64_t lookups = 0;
  std::uint64_t paced = 0;
  std::uint64_t abandoned = 0;
  std::uint64_t repeated_early = 0;
  std::uint64_t scripted = 0;
  std::uint64_t stale = 0;
  std::uint64_t lossy_sweeps = 0;
  std::uint64_t unlucky_sweeps = 0;  ///< Those of them in which an SMP has failed.
};

/// Each throws std::logic_error for a promise that is broken.
void run_world(std::uint64_t seed, tally& seen);
void run_sweeps(std::uint64_t seed, tally& seen);
void run_broken_fabrics(std::uint64_t seed, tally& seen);
void run_links(std::uint64_t seed, tally& seen);
void run_storm(std::uint64_t seed, tally& seen);

}  // namespace madbind::simulation
