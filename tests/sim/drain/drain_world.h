#pragma once

#include <cstdint>
#include <string>

namespace stockade::drain::sim {

// Each one makes the drain misuse its RetryPolicy, with the effect of one broken rule.
enum class PlantedBug : uint8_t {
  none,
  trusts_error_codes,         // A code that usually means bad data is taken for proof.
  never_sees_repeated_error,  // No two errors look alike.
  ignores_migrations,         // A schema mismatch is an error like any other.
  never_expires,              // There is no max_retry_age.
  forgets_failure_count,
  probes_only_the_oldest,  // A failed probe is not postponed, so nothing behind it is tried.
  orders_by_completion,    // A success counts as evidence against attempts that had already left.
  ignores_groups,
};

// Runs the real RetryPolicy and SlowStartController against a modelled queue and sink, in virtual time.
// Returns the first promise that was broken, or an empty string.
std::string simulate_drain(uint64_t seed, PlantedBug bug = PlantedBug::none);

}  // namespace stockade::drain::sim
