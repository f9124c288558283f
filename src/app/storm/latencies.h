#pragma once

#include <array>
#include <cstdint>

#include "base/time.h"

namespace stockade::app {

// Any number of latencies in constant memory, each to within 1%.
class Latencies {
 public:
  void record(base::Duration latency);
  void merge(const Latencies& other);

  uint64_t count() const { return count_; }
  uint64_t count_up_to(base::Duration bound) const;
  // The least latency that `fraction` of them do not exceed. Zero if there are none.
  base::Duration quantile(double fraction) const;

 private:
  // Bucket i ends at 1.01^i microseconds, and so the last at about 2 hours.
  std::array<uint64_t, 2290> buckets_{};
  uint64_t count_ = 0;
  base::Duration longest_{};
};

}  // namespace stockade::app
