#pragma once

#include <boost/intrusive/list.hpp>

#include <cmath>
#include <memory>
#include <optional>
#include <string>

#include "policy/latency_baseline.h"

namespace stockade::policy {

class Cohort;
struct WorkClass;

// An operation from its grant to its end. It is linked into the backend's list and its class's.
struct RunningOperation : boost::intrusive::list_base_hook<> {
  std::shared_ptr<WorkClass> work_class;
  uint64_t address = 0;
  uint64_t client = 0;
  base::Instant granted;
  size_t concurrency = 0;     // The operations that counted towards the limit as it started, and itself.
  bool is_exempt = false;     // It started within its class's `allowance`.
  bool is_overtaken = false;  // See RunningOperations.
  std::optional<base::Duration> head_latency;  // Set if its response has begun and not ended.
  std::weak_ptr<Cohort> cohort;
  size_t cohort_index = 0;
  boost::intrusive::list_member_hook<> class_hook;
};

// What the scheduler knows of one kind of work: a SQL route, a drain, or one path shape of an HTTP route.
struct WorkClass {
  using Operations = boost::intrusive::list<
      RunningOperation,
      boost::intrusive::member_hook<RunningOperation, decltype(RunningOperation::class_hook),
                                    &RunningOperation::class_hook>>;

  // Itself, or until it has a baseline the nearest ancestor that has one, or else the last ancestor.
  WorkClass& get_measured_class() {
    return baseline.is_known() || !parent ? *this : parent->get_measured_class();
  }
  LatencyBaseline& get_baseline() { return get_measured_class().baseline; }

  // Calls `function` with each class from this one to get_measured_class().
  void for_each_learner(const auto& function) {
    const WorkClass* const last = &get_measured_class();
    WorkClass* each = this;
    for (; each != last; each = each->parent.get()) function(*each);
    function(*each);
  }

  // Latency as a multiple of the baseline, or 1 if that is not known.
  double get_inflation(base::Duration latency, size_t items) {
    const LatencyBaseline& expected = get_baseline();
    return expected.is_known() ? std::exp(expected.get_residual(latency, items)) : 1;
  }

  std::string name;
  // For a path shape: stands for all shapes in its directory that are too rare to have a baseline.
  std::shared_ptr<WorkClass> parent;
  LatencyBaseline baseline;
  base::Duration hold{};  // How long a permit is held, smoothed.
  base::Instant last_end;
  Operations running;  // Oldest first.

  // These are kept by RunningOperations.
  size_t overtaken_count = 0;
  size_t allowance = 0;
  size_t recent_peak = 0;
  base::Instant allowance_reviewed;
  double queueing = 0;  // The logarithm of the inflation that a queue could explain, smoothed.
};

// An exponential moving average with a weight of 1/8, which starts at its first sample.
inline void update_average(base::Duration& average, base::Duration sample) {
  average += average == 0ns ? sample : (sample - average) / 8;
}

}  // namespace stockade::policy
