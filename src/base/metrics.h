#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/time.h"

namespace stockade::base {

// A count that many threads raise without sharing a cache line. It takes 1 KiB: where there are thousands of
// them, or one thread does the counting, use a plain atomic.
class Counter {
 public:
  void add(uint64_t amount = 1) {
    stripes_[this_threads_stripe].count.fetch_add(amount, std::memory_order_relaxed);
  }
  uint64_t value() const;

 private:
  struct alignas(64) Stripe {
    std::atomic<uint64_t> count{0};
  };
  static constexpr size_t stripe_count = 16;
  static inline std::atomic<size_t> next_stripe{0};
  static inline thread_local const size_t this_threads_stripe = next_stripe++ % stripe_count;

  std::array<Stripe, stripe_count> stripes_;
};

// Latencies in fixed buckets. Thread-safe.
class Histogram {
 public:
  static constexpr std::array<Duration, 16> upper_bounds{
      250us, 500us, 1ms, 2500us, 5ms, 10ms, 25ms, 50ms, 100ms, 250ms, 500ms, 1s, 2500ms, 5s, 10s, 30s};

  struct Snapshot {
    // Not cumulative. The last bucket has no upper bound.
    std::array<uint64_t, upper_bounds.size() + 1> counts{};
    Duration sum{};
  };

  void record(Duration latency);
  Snapshot snapshot() const;

 private:
  std::array<std::atomic<uint64_t>, upper_bounds.size() + 1> counts_{};
  std::atomic<Duration::rep> sum_{0};
};

// One reading. `name` and `help` are literals; a name carries its unit (`_seconds`, `_bytes`) and no
// `_total`.
struct Metric {
  using Count = uint64_t;
  using Level = double;
  // Held apart, or each of a large report's counts would take a histogram's room.
  using Latencies = std::shared_ptr<const Histogram::Snapshot>;

  std::string_view name;
  std::string_view help;
  std::variant<Count, Level, Latencies> value;
};

// The readings of one thing that an operator watches.
struct MetricGroup {
  std::string_view kind;  // "gateway", "backend", "queue", "drain"...
  std::string name;       // Empty where there is only one of the kind.
  std::vector<Metric> metrics;
  std::string problem;  // Why it is unhealthy now; empty when it is well.

  MetricGroup& counter(std::string_view metric, std::string_view help, uint64_t count);
  MetricGroup& gauge(std::string_view metric, std::string_view help, double level);
  MetricGroup& histogram(std::string_view metric, std::string_view help,
                         const Histogram::Snapshot& latencies);
};

// Every component lists its metrics once, in `void report(Report&) const`, which any thread may call.
// /stats, /metrics, the health checks and the dashboard are all views of a report.
struct Report {
  std::deque<MetricGroup> groups;

  MetricGroup& add(std::string_view kind, std::string name = {});
};

}  // namespace stockade::base
