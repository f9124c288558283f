#pragma once

#include <cstdint>
#include <string>

namespace stockade::sim {

// Mistakes that the simulation must notice.
enum class ReadBug {
  none,
  permit_returned_at_timeout,
  joiner_fetches_too,
  waiters_never_expire,
  joiner_given_any_variant,
  private_answer_shared,
  write_purges_nothing,
  failure_not_passed_on,
  cache_unbounded,
};

struct ReadRun {
  std::string broken;  // The first promise that did not hold, and at which step. Empty if all did.
  uint64_t trace = 0;  // A digest of every reply.
  uint64_t hits = 0;
  uint64_t joins = 0;
  uint64_t batches = 0;
  uint64_t sheds = 0;
  uint64_t circuit_refusals = 0;
  uint64_t stale_answers = 0;
  uint64_t evictions = 0;
};

// Drives the real scheduler, cache and freshness rules with random clients, a backend that slows and fails,
// writes, reloads and clock jumps, and checks the promises after each step. What joins them here follows
// gateway::CachedRoute, without its loops and sockets. All of it follows from `seed`.
ReadRun simulate_reads(uint64_t seed, ReadBug bug = ReadBug::none);

}  // namespace stockade::sim
