#pragma once

#include <cstddef>
#include <string_view>

#include "base/time.h"

namespace stockade::policy {

// Live requests go first. While they wait, refreshes and drains still get one grant in ten each.
enum class Priority { live, refresh, drain };

// What an operation showed about the backend.
enum class Outcome {
  unused,       // Nothing: the backend was not asked, or we gave up on it for a reason of our own.
  ok,           // It answered, even if with an error such as a 500 or a broken constraint.
  timeout,      // It did not answer in time. Lowers the limit.
  overload,     // It said that it has too much to do (429, 503, out of memory). Lowers the limit.
  broken,       // It closed or reset the connection in place of a response. Lowers the limit.
  unreachable,  // No connection to it could be made. Only this opens the circuit.
};

enum class Refusal {
  waited_too_long,
  shed,  // It waited too long, because newer requests went first under overload.
  circuit_open,
  too_many_waiters,
  withdrawn,
  closed,  // The server is shutting down.
};

// For a client: "the backend is down".
std::string_view describe(Refusal refusal);

// How a lane's waiters share permits.
struct Batching {
  size_t size = 1;       // At most, and at least one.
  bool gathers = false;  // Whether a batch that is not full may wait a moment for more.

  bool operator==(const Batching&) const = default;
};

struct RunningOperation;

// One use of a permit.
struct Operation {
  base::Instant granted;
  size_t items = 1;
  bool probe = false;
  Outcome outcome = Outcome::unused;
  base::Duration latency{};
  RunningOperation* running = nullptr;  // The scheduler's record of it.
};

struct BudgetSettings {
  // The ceiling of a backend whose limit is discovered.
  static constexpr size_t max_discovered_limit = 1000;

  size_t max_concurrency = 10;
  base::Duration max_wait = 10s;
  size_t max_waiters = 100'000;
  double rate = 0;  // Operations a second; 0 for no limit.
  double burst = 1;
  bool adaptive = true;          // False holds the working limit at the ceiling.
  bool discovers_limit = false;  // The working limit starts low, and not at the ceiling.

  bool operator==(const BudgetSettings&) const = default;
};

}  // namespace stockade::policy
