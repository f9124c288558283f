#include "policy/adaptive_limit.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace stockade::policy {
namespace {

constexpr size_t initial_discovered_limit = 10;
// How far the limit may rise while no response comes. Long polls look like a backend that has hung.
constexpr size_t max_unproven_limit = 32;
constexpr base::Duration silence_interval = 400ms;
constexpr size_t min_congested_limit = 4;
constexpr size_t min_failing_limit = 2;

constexpr size_t max_closed_cohorts = 16;
constexpr base::Duration evaluation_interval = 20ms;
constexpr size_t min_cohort_size = 8;
constexpr double min_evidence_size = 2.5;
constexpr base::Duration min_queueing_duration = 200ms;
constexpr double obsolete_inflation = 0.7;
constexpr double normal_inflation = 1.2;
constexpr double suspect_inflation = 1.5;
constexpr double severe_inflation = 3;
constexpr base::Duration min_probe_interval = 3s;
constexpr base::Duration rejection_pause = 2s;
constexpr base::Duration idle_reset_interval = 10s;
constexpr base::Duration demand_period = 30s;

size_t get_initial_limit(const BudgetSettings& settings) {
  return std::min(settings.max_concurrency, settings.discovers_limit ? initial_discovered_limit : SIZE_MAX);
}

}  // namespace

AdaptiveLimit::AdaptiveLimit(const BudgetSettings& settings)
    : ceiling_(settings.max_concurrency),
      initial_limit_(get_initial_limit(settings)),
      max_wait_(settings.max_wait),
      limit_(initial_limit_) {}

void AdaptiveLimit::configure(const BudgetSettings& settings) {
  const bool is_lowered = limit_ < initial_limit_;
  ceiling_ = settings.max_concurrency;
  initial_limit_ = get_initial_limit(settings);
  max_wait_ = settings.max_wait;
  limit_ = std::clamp(limit_, is_lowered ? 1 : initial_limit_, ceiling_);
}

void AdaptiveLimit::on_start(RunningOperation& running, size_t items) {
  last_event_ = running.granted;
  if (running.is_exempt) return;
  peak_demand_ = std::max(peak_demand_, running.concurrency);
  close_cohort_if_full(running.granted);
  if (probe_ ? probe_->is_closed : closed_cohorts_.size() >= max_closed_cohorts) return;
  // Quick requests would fill a probe before any of the work that it is about had a permit.
  if (probe_ && running.work_class->get_measured_class().hold < probe_->min_hold) return;
  std::shared_ptr<Cohort>& cohort = probe_ ? probe_->cohort : open_cohort_;
  if (!cohort) cohort = std::make_shared<Cohort>(running.granted);
  if (const auto index = cohort->add(running, items)) {
    running.cohort = cohort;
    running.cohort_index = *index;
  }
}

void AdaptiveLimit::on_end(const RunningOperation& running, const Operation& operation,
                           const RunningOperations& all, base::Instant now) {
  last_event_ = last_end_ = now;
  if (const auto cohort = running.cohort.lock()) {
    const bool was_ready = cohort->are_most_ended();
    cohort->on_end(running.cohort_index, operation);
    if (!was_ready && cohort->are_most_ended()) evaluate_cohorts(now);
  }
  if (operation.outcome == Outcome::unused || operation.outcome == Outcome::unreachable) return;
  if (const auto evidence = failures_.on_end(running, operation, now);
      evidence != FailureDetector::Evidence::none)
    on_failures(evidence, all.count_started_before(running.granted), now);
}

void AdaptiveLimit::on_time(const RunningOperations& all, bool is_queueing, base::Instant now) {
  if (!is_queueing) last_unqueued_ = now;
  if (now >= next_evaluation_) evaluate_cohorts(now);
  // The probe goes on, but no longer holds work back.
  if (probe_ && now - probe_->started > max_wait_ / 2) {
    probe_->limit = limit_;
    probe_->is_closed = true;
    if (!probe_->cohort) probe_.reset();
  }
  const base::Duration silence = now - last_event_;
  if (all.size() == 0 && silence > idle_reset_interval) {
    probe_.reset();
    limit_ = std::max(limit_, initial_limit_);
    is_saturated_ = false;
    inflation_ = 1;
  }
  // A limit that has not been used says nothing of the backend as it is now.
  if (const int64_t periods = (now - demand_reviewed_) / demand_period; periods > 0) {
    const size_t decayed = limit_ >> std::min<int64_t>(periods, 16);
    limit_ = std::min(limit_, std::max({initial_limit_, 2 * peak_demand_, decayed}));
    demand_reviewed_ = now;
    peak_demand_ = all.count_limited();
  }
  if (silence >= silence_interval && !is_saturated_ && !probe_ && all.count_limited() >= limit_) {
    limit_ = std::max(limit_, std::min({2 * limit_, max_unproven_limit, ceiling_}));
    last_event_ = now;
  }
}

void AdaptiveLimit::close_cohort_if_full(base::Instant now) {
  if (open_cohort_ &&
      open_cohort_->is_full(2 * min_cohort_size, std::min(min_cohort_size, 2 * limit_), 300ms, now))
    closed_cohorts_.push_back(std::move(open_cohort_));
  if (probe_ && probe_->cohort &&
      probe_->cohort->is_full((spread_ < 0.3 ? 2 : 4) * min_cohort_size,
                              std::min(min_cohort_size, probe_->limit), 1s, now))
    probe_->is_closed = true;
}

void AdaptiveLimit::evaluate_cohorts(base::Instant now) {
  next_evaluation_ = now + evaluation_interval;
  close_cohort_if_full(now);
  if (probe_) evaluate_probe(now);
  for (size_t index = 0; !probe_ && index < closed_cohorts_.size();) {
    if (!closed_cohorts_[index]->try_finish(now)) {
      ++index;
      continue;
    }
    // Its operations that still run lose their reference to it.
    Cohort cohort = std::move(*closed_cohorts_[index]);
    closed_cohorts_.erase(closed_cohorts_.begin() + static_cast<ptrdiff_t>(index));
    on_cohort(std::move(cohort), now);
  }
}

bool AdaptiveLimit::is_slow(const Cohort& cohort) const {
  return !is_saturated_ && cohort.get_latency() / std::max(1.0, cohort.get_inflation()) > max_wait_ / 25;
}

// A multiple of the standard error of the cohort's inflation, as a factor.
double AdaptiveLimit::get_error_factor(const Cohort& cohort, double multiple) const {
  const double spread = std::max(spread_, cohort.get_spread());
  return std::exp(multiple * spread * std::sqrt(1 / cohort.get_effective_size() + 1.0 / min_cohort_size));
}

// The margin is small once congestion has been confirmed, and large where round trips are too slow to sample
// again.
double AdaptiveLimit::get_certain_inflation(const Cohort& cohort) const {
  return std::max(1.0, cohort.get_inflation() / get_error_factor(cohort, is_saturated_     ? 0.6
                                                                         : is_slow(cohort) ? 2
                                                                                           : 1.4));
}

// Doubling once a round trip cannot keep up with `max_wait` if round trips are slow.
size_t AdaptiveLimit::get_target(const Cohort& cohort) const {
  const double inflation = get_certain_inflation(cohort);
  const double factor = is_slow(cohort) && cohort.get_inflation() < normal_inflation + spread_ / 2 ? 4 : 2;
  const double parallelism = cohort.get_tested_concurrency() / inflation;
  return std::min(ceiling_, static_cast<size_t>(std::lround(factor * parallelism)));
}

void AdaptiveLimit::on_cohort(Cohort cohort, base::Instant now) {
  if (cohort.is_empty()) return;
  const bool is_queueing = now - last_unqueued_ >= min_queueing_duration;
  // The baselines were measured during a stall or a cold start, so nothing is known of this concurrency.
  if (cohort.get_inflation() * get_error_factor(cohort, 2) < obsolete_inflation && is_queueing &&
      limit_ < ceiling_ && !is_slow(cohort))
    return start_probe(std::move(cohort), now);

  // Congestion can have raised the inflation no more than in proportion to the concurrency.
  const auto concurrency = static_cast<double>(cohort.get_concurrency());
  const double growth =
      concurrency / static_cast<double>(std::exchange(concurrency_, cohort.get_concurrency()));
  cohort.update_baselines(std::clamp(cohort.get_inflation(), 1.0, inflation_ * std::clamp(growth, 1.0, 4.0)));
  inflation_ = std::max(1.0, cohort.get_inflation());
  if (inflation_ < suspect_inflation) spread_ = std::max(cohort.get_spread(), spread_ * 0.75);

  const double inflation = get_certain_inflation(cohort);
  bool needs_proof = false;
  if (now >= next_increase_) {
    if (inflation < suspect_inflation && now >= next_probe_) is_saturated_ = false;
    const size_t target = get_target(cohort);
    // Where there is time for it, only a probe takes the limit past this.
    const size_t max_limit = limit_ <= max_unproven_limit && !is_slow(cohort) ? max_unproven_limit : SIZE_MAX;
    needs_proof = target > max_limit && cohort.get_concurrency() >= max_limit && !is_saturated_;
    limit_ = std::max(limit_, std::min(target, max_limit));
  }

  if (cohort.get_effective_size() < min_evidence_size) return;
  const bool is_severe =
      inflation > severe_inflation && (is_queueing || cohort.get_concurrency() > max_unproven_limit);
  const bool is_suspect = inflation > suspect_inflation && now >= next_probe_;
  // No queue makes an operation take longer than all of them in turn.
  const bool has_trusted_baselines = is_saturated_ && now < next_probe_ && inflation <= concurrency;
  if (is_severe && has_trusted_baselines) {
    lower_limit(cohort);
  } else if (is_severe || (is_queueing && (is_suspect || needs_proof))) {
    start_probe(std::move(cohort), now);
  }
}

// Until congestion has been confirmed the probe is shallow, because a slow backend takes long to drain.
void AdaptiveLimit::start_probe(Cohort cohort, base::Instant now) {
  const size_t concurrency = cohort.get_concurrency();
  const double divisor = is_saturated_ ? std::clamp(1.5 * inflation_, 3.0, 12.0) : 3;
  const auto limit = static_cast<size_t>(static_cast<double>(concurrency) / divisor);
  // It must fill its cohort in one round trip, if those are slow.
  const size_t min_limit =
      cohort.get_latency() > max_wait_ / 10 ? std::min(min_cohort_size, concurrency / 2) : 0;
  if (open_cohort_) closed_cohorts_.push_back(std::move(open_cohort_));
  const base::Duration min_hold = cohort.get_hold() / 8;
  probe_ = Probe{std::max({limit, min_limit, min_failing_limit}), now, min_hold, std::move(cohort)};
}

// A queue inflates quick requests more than in proportion, so the target may be too low.
void AdaptiveLimit::lower_limit(const Cohort& cohort) {
  limit_ =
      std::min(limit_, std::max({get_target(cohort), cohort.get_concurrency() * 2 / 5, min_congested_limit}));
  inflation_ = 2;
  concurrency_ = limit_;
  discard_cohorts();
}

void AdaptiveLimit::evaluate_probe(base::Instant now) {
  if (!probe_->is_closed || !probe_->cohort->try_finish(now)) return;
  const Probe probe = *std::exchange(probe_, std::nullopt);
  next_probe_ =
      now + std::clamp<base::Duration>(4 * (now - probe.started), min_probe_interval, 2 * min_probe_interval);
  if (probe.cohort->is_empty()) return;
  probe.cohort->replace_baselines(probe.inflated_cohort);
  spread_ = probe.cohort->get_spread();
  // Delays outside the backend dilute the inflation, so passing the unproven limit takes clearer evidence.
  const bool is_proof = limit_ == max_unproven_limit && limit_ < ceiling_;
  is_saturated_ =
      get_certain_inflation(probe.inflated_cohort) > (is_proof ? normal_inflation : suspect_inflation);
  if (is_saturated_) return lower_limit(probe.inflated_cohort);
  limit_ = std::max(limit_, get_target(probe.inflated_cohort));
  inflation_ = 1;
}

// What was sent before a failed operation and is still running, the backend has accepted.
void AdaptiveLimit::on_failures(FailureDetector::Evidence evidence, size_t accepted_count,
                                base::Instant now) {
  using Evidence = FailureDetector::Evidence;
  const size_t floor = evidence == Evidence::timing_out ? 1 : std::max(min_failing_limit, accepted_count);
  limit_ = std::min(limit_, std::max(floor, limit_ / 2));
  // Each step beyond what the backend accepts costs requests.
  if (evidence == Evidence::rejecting && accepted_count >= min_failing_limit)
    next_increase_ = now + rejection_pause;
  is_saturated_ = true;
  discard_cohorts();
}

void AdaptiveLimit::discard_cohorts() {
  open_cohort_.reset();
  closed_cohorts_.clear();
  probe_.reset();
}

}  // namespace stockade::policy
