#pragma once

#include <algorithm>
#include <cstdint>

#include "base/random.h"
#include "base/time.h"

namespace stockade::policy {

// Exponential backoff with full jitter: after the n-th failure in a row, wait a time drawn uniformly from
// [0, min(cap, initial * 2^(n-1))]. Drawing from the whole range is what parts those who failed together.
struct Backoff {
  base::Duration initial = 1s;
  base::Duration cap = 5min;

  // `failures` counts from 1.
  base::Duration ceiling(uint64_t failures) const {
    const uint64_t doublings = std::clamp<uint64_t>(failures, 1, 63) - 1;
    return initial.count() > (cap.count() >> doublings) ? cap : initial * (int64_t{1} << doublings);
  }

  base::Duration delay(uint64_t failures, base::Random& random) const {
    return random.between({}, ceiling(failures));
  }

  bool operator==(const Backoff&) const = default;
};

}  // namespace stockade::policy
