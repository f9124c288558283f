#include "base/metrics.h"

#include <algorithm>

namespace stockade::base {

uint64_t Counter::value() const {
  uint64_t total = 0;
  for (const Stripe& stripe : stripes_) total += stripe.count.load(std::memory_order_relaxed);
  return total;
}

void Histogram::record(Duration latency) {
  const auto bucket = std::ranges::lower_bound(upper_bounds, latency) - upper_bounds.begin();
  counts_[bucket].fetch_add(1, std::memory_order_relaxed);
  sum_.fetch_add(latency.count(), std::memory_order_relaxed);
}

Histogram::Snapshot Histogram::snapshot() const {
  Snapshot snapshot{.sum = Duration(sum_.load())};
  std::ranges::copy(counts_, snapshot.counts.begin());
  return snapshot;
}

MetricGroup& MetricGroup::counter(std::string_view metric, std::string_view help, uint64_t count) {
  metrics.push_back({metric, help, count});
  return *this;
}

MetricGroup& MetricGroup::gauge(std::string_view metric, std::string_view help, double level) {
  metrics.push_back({metric, help, level});
  return *this;
}

MetricGroup& MetricGroup::histogram(std::string_view metric, std::string_view help,
                                    const Histogram::Snapshot& latencies) {
  metrics.push_back({metric, help, std::make_shared<const Histogram::Snapshot>(latencies)});
  return *this;
}

MetricGroup& Report::add(std::string_view kind, std::string name) {
  return groups.emplace_back(MetricGroup{.kind = kind, .name = std::move(name)});
}

}  // namespace stockade::base
