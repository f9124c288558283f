#include "policy/cohort.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

namespace stockade::policy {
namespace {

constexpr size_t max_cohort_size = 256;
constexpr base::Duration min_cohort_duration = 50ms;
// In a class's own mean, the mean of all classes counts as this many samples.
constexpr double pooled_sample_count = 3;

// An operation that others have overtaken shows that the backend has room, but not that it has none.
bool is_overtaken_and_late(const RunningOperation& running, base::Duration latency, size_t items) {
  return running.is_overtaken && running.work_class->get_inflation(latency, items) > 2;
}

// A baseline is the latency of one request, so a batch teaches it the mean of its requests.
double get_item_residual(const LatencyBaseline& baseline, base::Duration latency, size_t items) {
  return baseline.get_residual(latency / static_cast<base::Duration::rep>(items), 1);
}

}  // namespace

void Cohort::add_weight(double weight) {
  weight_sum_ += weight;
  squared_weight_sum_ += weight * weight;
}

std::optional<size_t> Cohort::add(const RunningOperation& running, size_t items) {
  concurrency_ = std::max(concurrency_, running.concurrency);
  last_start_ = running.granted;
  ++started_count_;
  if (samples_.size() == max_cohort_size) return std::nullopt;
  add_weight(base::to_seconds(running.work_class->get_measured_class().hold + LatencyBaseline::slack));
  samples_.push_back({.work_class = running.work_class, .running = &running, .items = items});
  return samples_.size() - 1;
}

void Cohort::on_end(size_t index, const Operation& operation) {
  Sample& sample = samples_[index];
  sample.latency = operation.latency;
  sample.is_discarded = operation.outcome != Outcome::ok ||
                        is_overtaken_and_late(*sample.running, operation.latency, sample.items);
  sample.running = nullptr;
  ++ended_count_;
}

bool Cohort::is_full(size_t size, size_t min_size, base::Duration max_duration, base::Instant now) const {
  if (now - opened_ < min_cohort_duration || samples_.empty()) return false;
  const size_t expected = now - opened_ < max_duration ? std::max(size, concurrency_ / 2) : min_size;
  return samples_.size() == max_cohort_size || get_effective_size() + 0.5 >= static_cast<double>(expected);
}

bool Cohort::try_finish(base::Instant now) {
  double ended_weight = 0;
  double running_weight = 0;
  double ended_seconds = 0;
  for (Sample& sample : samples_) {
    if (sample.running != nullptr) {
      sample.latency = now - sample.running->granted;
      sample.is_discarded = is_overtaken_and_late(*sample.running, sample.latency, sample.items);
    }
    if (sample.is_discarded) continue;
    // The first operations of a class weigh as much as their age, so that they are waited for.
    const base::Duration hold = sample.work_class->get_measured_class().hold;
    sample.weight = base::to_seconds((sample.work_class->hold > 0ns ? hold : std::max(hold, sample.latency)) +
                                     LatencyBaseline::slack);
    (sample.running != nullptr ? running_weight : ended_weight) += sample.weight;
    if (sample.running == nullptr) ended_seconds += sample.weight * base::to_seconds(sample.latency);
  }
  if (ended_weight < 2 * running_weight) return false;
  drop_unfinished_classes();
  // The age of an operation that started late says nothing until it passes the others' latency.
  std::erase_if(samples_, [&](const Sample& sample) {
    return sample.is_discarded ||
           (sample.running != nullptr && base::to_seconds(sample.latency) * ended_weight < ended_seconds);
  });
  weight_sum_ = squared_weight_sum_ = 0;
  for (const Sample& sample : samples_) add_weight(sample.weight);
  return true;
}

// Only the quick operations of such a class have ended.
void Cohort::drop_unfinished_classes() {
  std::map<const WorkClass*, int> balances;
  for (const Sample& sample : samples_) {
    if (!sample.is_discarded)
      balances[&sample.work_class->get_measured_class()] += sample.running != nullptr ? -2 : 1;
  }
  for (Sample& sample : samples_)
    sample.is_discarded |= balances[&sample.work_class->get_measured_class()] < 0;
}

// By Little's law, with a margin for sampling error.
double Cohort::get_tested_concurrency() const {
  double total_hold = 0;
  for (const Sample& sample : samples_) total_hold += sample.weight;
  const double rate = static_cast<double>(started_count_) / base::to_seconds(last_start_ - opened_ + 1ms);
  return std::min(static_cast<double>(concurrency_),
                  2 * rate * total_hold / static_cast<double>(samples_.size()));
}

base::Duration Cohort::get_latency() const {
  double sum = 0;
  double weight = 0;
  for (const Sample& sample : samples_) {
    sum += sample.weight * base::to_seconds(sample.latency);
    weight += sample.weight;
  }
  return base::from_seconds(sum / weight);
}

double Cohort::get_mean(const auto& function) const {
  double sum = 0;
  double weight = 0;
  for (const Sample& sample : samples_) {
    const LatencyBaseline& baseline = sample.work_class->get_baseline();
    if (!baseline.is_known()) continue;
    sum += sample.weight * function(baseline.get_residual(sample.latency, sample.items));
    weight += sample.weight;
  }
  return weight > 0 ? sum / weight : 0;
}

double Cohort::get_inflation() const { return std::exp(get_mean(std::identity())); }

double Cohort::get_spread() const {
  const double mean = get_mean(std::identity());
  return std::sqrt(get_mean([&](double residual) { return (residual - mean) * (residual - mean); }));
}

void Cohort::update_baselines(double inflation) const {
  const bool is_much_quicker = get_inflation() < 0.5;
  for (const Sample& sample : samples_) {
    sample.work_class->for_each_learner([&](WorkClass& work_class) {
      LatencyBaseline& baseline = work_class.baseline;
      const double residual = get_item_residual(baseline, sample.latency, sample.items);
      if (is_much_quicker || static_cast<double>(concurrency_) <= baseline.get_concurrency() + 0.5) {
        baseline.add_sample(residual, concurrency_);
      } else if (!baseline.is_established()) {
        // A class that first appears under congestion must not take that for normal.
        baseline.add_sample(residual - std::log(inflation),
                            static_cast<size_t>(static_cast<double>(concurrency_) / inflation));
      }
    });
  }
}

void Cohort::replace_baselines(const Cohort& other) const {
  struct Residuals {
    double sum = 0;
    double count = 0;
  };
  double pooled_sum = 0;
  double pooled_weight = 0;
  std::map<LatencyBaseline*, Residuals> residuals;
  for (const Sample& sample : other.samples_) residuals.try_emplace(&sample.work_class->get_baseline());
  for (const Sample& sample : samples_) {
    LatencyBaseline& baseline = sample.work_class->get_baseline();
    const double residual = get_item_residual(baseline, sample.latency, sample.items);
    pooled_sum += sample.weight * residual;
    pooled_weight += sample.weight;
    residuals[&baseline].sum += residual;
    ++residuals[&baseline].count;
  }
  const double pooled = pooled_sum / pooled_weight;
  for (const auto& [baseline, own] : residuals) {
    baseline->shift((own.sum + pooled_sample_count * pooled) / (own.count + pooled_sample_count),
                    static_cast<double>(concurrency_));
  }
}

}  // namespace stockade::policy
