#pragma once

#include <array>
#include <optional>
#include <vector>

#include "policy/budget_terms.h"
#include "policy/last_seen.h"
#include "policy/work_class.h"

namespace stockade::policy {

// Decides whether timeouts, resets and overload errors are evidence about the backend. Not thread-safe.
//
// A window opens with a failure. It is evidence if most of its operations failed, unless
// - they came from one or two clients, or were one class of work, while others have lately succeeded; or
// - no limit could prevent them: they hold under half a permit, and others succeed at the same concurrency or
//   most are of blocked clients.
class FailureDetector {
 public:
  enum class Evidence {
    none,
    rejecting,
    timing_out,
  };

  Evidence on_end(const RunningOperation& running, const Operation& operation, base::Instant now);

 private:
  struct Window {
    base::Instant opened;
    size_t success_count = 0;
    size_t failure_count = 0;
    size_t timeout_count = 0;
    size_t broken_count = 0;
    size_t blocked_client_failure_count = 0;
    base::Duration failure_time{};
    size_t min_failure_concurrency = SIZE_MAX;
    std::vector<uint64_t> failed_clients;     // Up to three.
    const WorkClass* failed_class = nullptr;  // Null if there are several. Only compared.
  };

  Evidence evaluate_window(base::Instant now) const;

  Window window_;
  base::Instant last_evidence_;
  size_t max_success_concurrency_ = 0;  // In about the last second.
  base::Instant max_success_time_;
  // Clients that failed while nothing else ran, and have not succeeded since. A collision replaces one.
  std::array<std::optional<uint64_t>, 256> blocked_clients_{};
  LastSeen<uint64_t> client_successes_;
  LastSeen<const WorkClass*> class_successes_;
};

}  // namespace stockade::policy
