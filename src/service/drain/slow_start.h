#pragma once

#include <algorithm>

#include "base/time.h"

namespace stockade::drain {

// How many messages a drain may have at its sink. After a pause or a slow batch, the allowance doubles at
// each `step` until it is back at its maximum. It reads no clock.
class SlowStartController {
 public:
  static constexpr base::Duration step = 200ms;

  explicit SlowStartController(size_t max_allowance)
      : max_allowance_(max_allowance), allowance_(max_allowance) {}

  size_t get_allowance() const { return allowance_; }

  void restart(size_t allowance, base::Instant now) {
    allowance_ = std::clamp<size_t>(allowance, 1, max_allowance_);
    changed_at_ = now;
  }

  // A batch that started before the last change says nothing about the current allowance.
  void record_success(base::Instant started_at, base::Instant now) {
    if (allowance_ < max_allowance_ && started_at >= changed_at_ && now - changed_at_ >= step)
      restart(2 * allowance_, now);
  }

  // For a batch that came near the backend's timeout, or passed it.
  void record_slow_batch(size_t batch_size, base::Instant now) {
    restart(std::min(batch_size / 4, allowance_), now);
  }

 private:
  size_t max_allowance_;
  size_t allowance_;
  base::Instant changed_at_;
};

}  // namespace stockade::drain
