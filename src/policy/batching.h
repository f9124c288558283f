#pragma once

#include <cstddef>
#include <optional>

#include "base/time.h"
#include "policy/budget_terms.h"

namespace stockade::policy {

// How many requests may share a permit: as many as the last batch shows to fit in `target`. It starts at one,
// so a slow query is never batched. Not thread-safe.
class BatchSizer {
 public:
  Batching batching() const;
  void observe(size_t items, base::Duration took, base::Duration target, size_t most);

 private:
  size_t size_ = 1;
  base::Duration cost_{};  // Of one request.
};

// Chooses between running a batch as one wrapped statement and as a statement a request, by what each has
// cost. Wrapping hides the values from the planner, which can lose an index. Not thread-safe.
class WrapChooser {
 public:
  bool should_wrap(base::Instant now);

  void observe_alone(size_t items, base::Duration took, base::Instant now);
  void observe_wrapped(size_t items, base::Duration took, base::Instant now);

  // What `items` requests are expected to cost unwrapped.
  base::Duration cost_alone(size_t items) const { return alone_ * static_cast<base::Duration::rep>(items); }

 private:
  base::Duration alone_{};    // For one request.
  base::Duration wrapped_{};  // Likewise, at its best lately.
  base::Instant alone_measured_;
  size_t wraps_since_measured_ = 0;
  base::Duration waste_{};  // What wrapping has lately cost beyond the other way.
  base::Duration pause_{};  // Zero while wrapping is winning.
  base::Instant next_trial_;
  bool trial_out_ = false;
  std::optional<base::Instant> stalled_;  // When a wrapped batch lost badly, if none has won since.
};

}  // namespace stockade::policy
