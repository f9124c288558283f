#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "base/time.h"

namespace stockade::policy {

// What one kind of request costs while the backend is not congested: the geometric mean of its latency at the
// lowest concurrency seen. A heavy tail hardly moves a geometric mean, and a mix of two modes does not flip
// it.
class LatencyBaseline {
 public:
  // Differences of this size are the kernel scheduler's.
  static constexpr base::Duration slack = 3ms;

  bool is_known() const { return sample_count_ >= 4; }
  bool is_established() const { return sample_count_ >= 8; }
  double get_concurrency() const { return concurrency_; }
  base::Duration get() const { return base::from_seconds(is_known() ? seconds_ : 0); }

  // The logarithm of `latency` as a multiple of what `items` requests in one operation usually take.
  double get_residual(base::Duration latency, size_t items) const {
    return std::log(base::to_seconds(latency + slack) /
                    (seconds_ * static_cast<double>(items) + base::to_seconds(slack)));
  }

  void add_sample(double residual, size_t concurrency) {
    sample_count_ = std::min<size_t>(sample_count_ + 1, 32);
    const double gain = 1.0 / static_cast<double>(sample_count_);
    const auto level = static_cast<double>(concurrency);
    shift(gain * residual,
          sample_count_ == 1 ? level : concurrency_ + gain * std::min(0.0, level - concurrency_));
  }

  void shift(double residual, double concurrency) {
    const double slack_seconds = base::to_seconds(slack);
    seconds_ = std::max(0.0, (seconds_ + slack_seconds) * std::exp(residual) - slack_seconds);
    concurrency_ = concurrency;
  }

 private:
  double seconds_ = 0;
  double concurrency_ = 0;
  size_t sample_count_ = 0;
};

}  // namespace stockade::policy
