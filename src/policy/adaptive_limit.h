#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "policy/cohort.h"
#include "policy/failure_detector.h"
#include "policy/running_operations.h"

namespace stockade::policy {

// The working limit on concurrency: twice the number of operations that the backend serves in parallel. It
// starts at a stated ceiling, or at 10 if it is to be discovered. Not thread-safe.
//
// By Little's law, a cohort of operations that started at concurrency n and took k times their baselines
// shows a parallelism of n / k.
//
// Cohorts only raise the limit. Inflated latency may mean congestion or that the work has become slower, so
// it starts a probe: for one cohort the limit is a fraction of itself, and the baselines are measured again.
// The inflated cohort is then evaluated against those. BBR's ProbeRTT does the same for a network path.
//
// Failures halve the limit, if FailureDetector finds that they are about the backend.
class AdaptiveLimit {
 public:
  explicit AdaptiveLimit(const BudgetSettings& settings);

  size_t get() const { return probe_ ? std::min(probe_->limit, limit_) : limit_; }
  size_t get_initial() const { return initial_limit_; }
  size_t get_without_probe() const { return limit_; }
  // Whether no operation has ended lately, so that a permit is not about to come free.
  bool is_silent(base::Instant now) const { return now - last_end_ > 100ms; }
  void configure(const BudgetSettings& settings);

  void on_start(RunningOperation& running, size_t items);
  // Before `running` leaves `all`.
  void on_end(const RunningOperation& running, const Operation& operation, const RunningOperations& all,
              base::Instant now);
  // Call it before any grant. It acts on what has not happened: no response, and no demand.
  // `is_queueing`: work is waiting for a permit.
  void on_time(const RunningOperations& all, bool is_queueing, base::Instant now);

 private:
  struct Probe {
    size_t limit;
    base::Instant started;
    base::Duration min_hold;  // Of the classes that it samples.
    Cohort inflated_cohort;
    std::shared_ptr<Cohort> cohort;  // Null until an operation starts.
    bool is_closed = false;
  };

  void close_cohort_if_full(base::Instant now);
  void evaluate_cohorts(base::Instant now);
  bool is_slow(const Cohort& cohort) const;
  double get_error_factor(const Cohort& cohort, double multiple) const;
  double get_certain_inflation(const Cohort& cohort) const;
  size_t get_target(const Cohort& cohort) const;
  void on_cohort(Cohort cohort, base::Instant now);
  void start_probe(Cohort cohort, base::Instant now);
  void lower_limit(const Cohort& cohort);
  void evaluate_probe(base::Instant now);
  void on_failures(FailureDetector::Evidence evidence, size_t accepted_count, base::Instant now);
  void discard_cohorts();

  size_t ceiling_;
  size_t initial_limit_;
  base::Duration max_wait_;
  size_t limit_;

  std::shared_ptr<Cohort> open_cohort_;
  std::vector<std::shared_ptr<Cohort>> closed_cohorts_;  // Oldest first.
  base::Instant next_evaluation_;
  double inflation_ = 1;    // Of the last cohort.
  size_t concurrency_ = 1;  // Likewise.
  double spread_ = 0;       // Of cohorts that met no queue, which delays all alike.
  std::optional<Probe> probe_;
  base::Instant next_probe_;
  FailureDetector failures_;
  base::Instant next_increase_;
  bool is_saturated_ = false;  // The last probe or failures showed that the backend has no room.

  base::Instant last_unqueued_;  // When no work was waiting.
  base::Instant last_end_;
  base::Instant last_event_;
  base::Instant demand_reviewed_;
  size_t peak_demand_ = 0;
};

}  // namespace stockade::policy
