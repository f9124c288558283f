#include "service/drain/drain.h"

#include <algorithm>

#include "base/log.h"
#include "service/drain/invalidation.h"

namespace stockade::drain {
namespace {

// After a batch that was not full, the next waits this long. A steady trickle then shares transactions, and a
// lone message waits for nothing.
constexpr base::Duration linger = 10ms;
constexpr base::Duration pause_after_refusal = 100ms;

}  // namespace

Drain::Drain(net::Loop& loop, DrainSettings settings, Parts parts)
    : loop_(loop),
      settings_(std::move(settings)),
      parts_(std::move(parts)),
      lane_(parts_.backend->budget().make_lane()),
      policy_({settings_.backoff, settings_.max_retry_age, settings_.fifo()}, base::secure_seed()),
      slow_start_(settings_.batch_size * settings_.concurrency),
      prepared_(!parts_.sink->needs_preparing()),
      wake_(loop, [this] { advance(); }),
      health_check_(loop, [this] { refresh_health(); }) {
  wake_.start(0s);
  refresh_health();
}

Drain::~Drain() { ticket_.withdraw(); }

void Drain::finish(net::Task done) {
  finishing_ = true;
  on_finished_ = std::move(done);
  stop_receiving();
  ticket_.withdraw();
  advance();
}

void Drain::set_suspended(bool suspended) {
  policy_.set_suspended(suspended, loop_.now());
  stop_receiving();
  refresh_health();
  advance();
}

void Drain::forget_message(const std::string& id) {
  policy_.forget_message(id, loop_.now());
  refresh_health();
  advance();
}

void Drain::stop_receiving() {
  parts_.source->stop_receiving();
  if (stage_ == Stage::awaiting_messages) stage_ = Stage::idle;
}

// How many more messages may go to the sink now.
size_t Drain::room() const {
  const bool probing = policy_.is_paused() || !prepared_;
  const size_t most_batches = probing ? 1 : settings_.concurrency;
  if (writing_ >= most_batches || settling_ > settings_.concurrency) return 0;
  if (policy_.is_suspended() || loop_.now() < policy_.get_next_dispatch_time()) return 0;
  const size_t allowance = slow_start_.get_allowance();
  const size_t allowed = allowance - std::min<size_t>(in_flight_, allowance);
  return std::min(allowed, (most_batches - writing_) * settings_.batch_size);
}

void Drain::advance() {
  if (stage_ != Stage::idle) return;
  if (finishing_) {
    if (writing_ + settling_ == 0 && on_finished_) parts_.source->hand_back(std::exchange(on_finished_, {}));
    return;
  }
  if (const auto due = std::max(not_before_, policy_.get_next_dispatch_time()); loop_.now() < due)
    return wake_.start(due - loop_.now());
  if (room() == 0) return;
  if (!prepared_) return ask_for_permit();
  stage_ = Stage::awaiting_messages;
  parts_.source->when_ready(std::min(room(), settings_.batch_size), room(), [this] { ask_for_permit(); });
}

void Drain::ask_for_permit() {
  stage_ = Stage::awaiting_permit;
  const auto on_grant = [this](backend::Grant grant) {
    if (grant && !finishing_ && room() > 0) return lease(std::move(*grant));
    stage_ = Stage::idle;
    if (!grant && grant.error() == backend::Refusal::circuit_open &&
        loop_.now() >= policy_.get_next_dispatch_time()) {
      policy_.record_sink_error({.summary = std::string(policy::describe(grant.error()))}, loop_.now());
      limit_to_probes();
    } else if (!grant) {
      not_before_ = loop_.now() + pause_after_refusal;
    }
    advance();
  };
  ticket_ = lane_->acquire(backend::Priority::drain, loop_, lifeline_.guard(on_grant));
}

void Drain::lease(backend::Permit permit) {
  if (!prepared_) return dispatch({}, std::move(permit));
  stage_ = Stage::leasing;
  const size_t most = std::min(room(), settings_.batch_size);
  parts_.source->take(most, [this, most, permit = std::move(permit)](Batch batch) mutable {
    if (batch.size() < most && most > 1) not_before_ = loop_.now() + linger;
    dispatch(std::move(batch), std::move(permit));
  });
}

void Drain::dispatch(Batch batch, backend::Permit permit) {
  if (!batch.empty() || !prepared_) {
    const auto attempt = policy_.record_dispatch(batch, loop_.now());
    if (attempt) return write(std::move(batch), *attempt, std::move(permit));
    settle(batch, std::vector(batch.size(), Disposition{Disposition::postpone, attempt.error()}));
  }
  permit.record(backend::Outcome::unused);
  permit.release();
  stage_ = Stage::idle;
  advance();
}

void Drain::write(Batch batch, const RetryPolicy::Attempt& attempt, backend::Permit permit) {
  const InflightBatch inflight{std::make_shared<const Batch>(std::move(batch)), loop_.now(), attempt};
  in_flight_ += inflight.batch->size();
  ++writing_;
  parts_.sink->note_source(parts_.source->status());
  parts_.sink->write(inflight.batch, std::move(permit),
                     lifeline_.guard([this, inflight](const BatchResult& outcome) {
                       in_flight_ -= inflight.batch->size();
                       --writing_;
                       conclude(inflight, outcome);
                       advance();
                     }));
  stage_ = Stage::idle;
  wake_.start(0s);
}

void Drain::conclude(const InflightBatch& inflight, const BatchResult& outcome) {
  const Batch& batch = *inflight.batch;
  const base::Instant now = loop_.now();
  const bool was_paused = policy_.is_paused();
  std::vector<Disposition> dispositions =
      policy_.record_results(inflight.attempt, batch, outcome, parts_.source->status().max_receives, now);
  if (policy_.is_paused() || was_paused) {
    limit_to_probes();
  } else if (std::ranges::any_of(outcome.results, &DeliveryResult::succeeded)) {
    slow_start_.record_success(inflight.started, now);
  }
  if (batch.empty()) {
    prepared_ = !outcome.sink_error;
    return;
  }
  if (batch.size() > 1 && outcome.longest_operation > parts_.backend->timeout() / 3)
    slow_start_.record_slow_batch(batch.size(), now);
  if (parts_.purge) parts_.purge(stale_responses(settings_.invalidates, batch, outcome));
  batch_latency_.record(now - inflight.started);
  count(batch, outcome, dispositions);
  settle(batch, std::move(dispositions));
}

void Drain::settle(const Batch& batch, std::vector<Disposition> dispositions) {
  ++settling_;
  parts_.source->settle(batch, std::move(dispositions), [this] {
    --settling_;
    advance();
  });
}

// When the pause ends, slow start begins at the size of its probes.
void Drain::limit_to_probes() {
  slow_start_.restart(policy_.get_probe_size(settings_.batch_size).value_or(slow_start_.get_allowance()),
                      loop_.now());
  stop_receiving();
  refresh_health();
}

void Drain::count(const Batch& batch, const BatchResult& outcome,
                  const std::vector<Disposition>& dispositions) {
  applied_ += std::ranges::count(outcome.results, DeliveryResult::applied, &DeliveryResult::kind);
  duplicates_ += std::ranges::count(outcome.results, DeliveryResult::duplicate, &DeliveryResult::kind);
  retried_ += std::ranges::count(dispositions, Disposition::retry, &Disposition::action);
  dead_lettered_ += std::ranges::count(dispositions, Disposition::dead_letter, &Disposition::action);

  // The cause may quote users' data, so it stays with the message.
  const auto dead = std::ranges::find(dispositions, Disposition::dead_letter, &Disposition::action);
  if (dead == dispositions.end() || loop_.now() < next_dead_letter_log_) return;
  next_dead_letter_log_ = loop_.now() + 10s;
  base::log(base::LogLevel::warning, "drain {}: dead-lettering message {} ({} so far)", settings_.name,
            batch[dead - dispositions.begin()].id, dead_lettered_.load());
}

std::string Drain::describe_problem() {
  if (policy_.is_suspended()) return "paused by `stockade drain pause`";
  std::string problem = policy_.describe_problem(loop_.now());
  if (policy_.is_paused()) return fmt::format("paused: backend {}: {}", settings_.backend, problem);
  const std::string& source_problem = parts_.source->status().problem;
  return source_problem.empty() ? problem : source_problem;
}

void Drain::refresh_health() {
  health_check_.start(250ms);
  if (stage_ == Stage::awaiting_messages && writing_ == 0) policy_.record_idle(loop_.now());
  allowance_ = slow_start_.get_allowance();
  paused_ = policy_.is_paused() || policy_.is_suspended();
  pauses_ = policy_.get_pause_count();
  const std::string problem = describe_problem();
  const std::lock_guard lock(mutex_);
  if (problem == problem_) return;
  problem_ = problem;
  if (problem.empty()) return base::log(base::LogLevel::info, "drain {}: running again", settings_.name);
  base::log(base::LogLevel::warning, "drain {}: {}", settings_.name, problem);
}

void Drain::report(base::Report& report) const {
  base::MetricGroup& group = report.add("drain", settings_.name);
  group.counter("applied", "Messages that the sink took", applied_)
      .counter("duplicates", "Redeliveries that the ledger showed to be applied already", duplicates_)
      .counter("dead_lettered", "Messages given up on", dead_lettered_)
      .counter("retried", "Failures that counted against a message and led to a retry", retried_)
      .counter("pauses", "Times that a fault of the sink paused the drain", pauses_)
      .gauge("paused", "1 while the drain waits for its sink, or an operator has paused it", paused_ ? 1 : 0)
      .gauge("in_flight", "Messages at the sink", static_cast<double>(in_flight_))
      .gauge("allowance", "Messages that may be at the sink at once", static_cast<double>(allowance_))
      .histogram("batch_seconds", "Time to write a batch", batch_latency_.snapshot());
  const std::lock_guard lock(mutex_);
  group.problem = problem_;
}

}  // namespace stockade::drain
