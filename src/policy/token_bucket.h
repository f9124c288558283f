#pragma once

#include <algorithm>

#include "base/time.h"

namespace stockade::policy {

struct Rate {
  double per_second = 1;
  double burst = 1;

  bool operator==(const Rate&) const = default;
};

// tokens = min(burst, tokens + rate × elapsed). A new bucket is full. Refill is arithmetic, so an idle bucket
// costs nothing, and the rate is an argument, so that many buckets share one and a reload can change it.
// Not thread-safe.
class TokenBucket {
 public:
  bool try_take(const Rate& rate, base::Instant now, double count = 1) {
    if (available(rate, now) < count) return false;
    spent_ += count;
    return true;
  }

  double available(const Rate& rate, base::Instant now) {
    // Threads read the clock before they take the lock, so `now` may run a little behind.
    if (now > refilled_at_) {
      spent_ = std::max(0.0, spent_ - rate.per_second * base::to_seconds(now - refilled_at_));
      refilled_at_ = now;
    }
    return std::max(0.0, rate.burst - spent_);
  }

  // How long until try_take would succeed.
  base::Duration wait_for(const Rate& rate, base::Instant now, double count = 1) {
    const double missing = count - available(rate, now);
    return missing > 0 ? base::from_seconds(missing / rate.per_second) + 1ns : 0ns;
  }

 private:
  double spent_ = 0;
  base::Instant refilled_at_;
};

}  // namespace stockade::policy
