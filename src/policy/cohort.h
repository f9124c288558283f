#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "policy/budget_terms.h"
#include "policy/work_class.h"

namespace stockade::policy {

// Operations that started at about the same time, as a sample of the backend's latency. Not thread-safe.
//
// They are chosen as they start, because a sample of those that end would favour the quick ones. It is ready
// once two thirds have ended, and the rest then count with their age. Each is weighted by how long its class
// holds a permit, so that many cheap requests do not hide the congestion of the expensive ones.
class Cohort {
 public:
  explicit Cohort(base::Instant now) : opened_(now) {}

  // Returns the sample's index, unless there is no room.
  std::optional<size_t> add(const RunningOperation& running, size_t items);
  void on_end(size_t index, const Operation& operation);

  // Whether to add no more: it has `size` samples, or `min_size` and has been open for `max_duration`.
  bool is_full(size_t size, size_t min_size, base::Duration max_duration, base::Instant now) const;
  bool are_most_ended() const { return 3 * ended_count_ >= 2 * samples_.size(); }
  // If it is ready, fixes every sample's latency and returns true. The functions below need that.
  bool try_finish(base::Instant now);

  // Every operation failed, or was overtaken.
  bool is_empty() const { return samples_.empty(); }
  size_t get_concurrency() const { return concurrency_; }
  // The part of that which was its own kind of work. Quick requests say nothing of the permits that slow ones
  // hold.
  double get_tested_concurrency() const;
  base::Duration get_latency() const;
  // How long the classes that weigh most hold a permit.
  base::Duration get_hold() const {
    return base::from_seconds(squared_weight_sum_ / weight_sum_) - LatencyBaseline::slack;
  }
  // The geometric mean of latency as a multiple of the baselines. 1 if none is known.
  double get_inflation() const;
  // The standard deviation of its samples' logarithms.
  double get_spread() const;
  // How many samples of equal weight would be as precise (Kish).
  double get_effective_size() const { return weight_sum_ * weight_sum_ / squared_weight_sum_; }

  // Adds samples to the baselines that they can improve. `inflation` is the backend's, as far as is known.
  void update_baselines(double inflation) const;
  // Takes this cohort's latency for normal, in its own classes and in those of `other`.
  void replace_baselines(const Cohort& other) const;

 private:
  struct Sample {
    std::shared_ptr<WorkClass> work_class;
    const RunningOperation* running = nullptr;  // Null once it has ended.
    size_t items = 1;
    base::Duration latency{};
    bool is_discarded = false;
    double weight = 0;
  };

  void add_weight(double weight);
  void drop_unfinished_classes();
  // The weighted mean of `function` over the residuals whose baselines are known, or 0.
  double get_mean(const auto& function) const;

  base::Instant opened_;
  base::Instant last_start_;
  size_t started_count_ = 0;
  std::vector<Sample> samples_;
  size_t ended_count_ = 0;
  size_t concurrency_ = 0;  // The highest at which one started.
  double weight_sum_ = 0;
  double squared_weight_sum_ = 0;
};

}  // namespace stockade::policy
