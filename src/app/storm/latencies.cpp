#include "app/storm/latencies.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stockade::app {
namespace {

constexpr double bucket_growth = 1.01;

size_t bucket_of(base::Duration latency, size_t bucket_count) {
  const double microseconds = std::max(1.0, base::to_seconds(latency) * 1e6);
  const auto bucket = static_cast<size_t>(std::ceil(std::log(microseconds) / std::log(bucket_growth)));
  return std::min(bucket, bucket_count - 1);
}

}  // namespace

void Latencies::record(base::Duration latency) {
  ++buckets_[bucket_of(latency, buckets_.size())];
  ++count_;
  longest_ = std::max(longest_, latency);
}

void Latencies::merge(const Latencies& other) {
  std::ranges::transform(buckets_, other.buckets_, buckets_.begin(), std::plus());
  count_ += other.count_;
  longest_ = std::max(longest_, other.longest_);
}

uint64_t Latencies::count_up_to(base::Duration bound) const {
  return std::reduce(buckets_.begin(), buckets_.begin() + bucket_of(bound, buckets_.size()) + 1);
}

base::Duration Latencies::quantile(double fraction) const {
  const auto rank = std::max<uint64_t>(1, std::llround(std::ceil(fraction * static_cast<double>(count_))));
  uint64_t seen = 0;
  for (size_t i = 0; i < buckets_.size(); ++i) {
    seen += buckets_[i];
    if (seen >= rank) return std::min(longest_, base::from_seconds(std::pow(bucket_growth, i) * 1e-6));
  }
  return {};
}

}  // namespace stockade::app
