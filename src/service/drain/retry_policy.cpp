#include "service/drain/retry_policy.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace stockade::drain {
namespace {

// The cap on an uncounted retry's delay, so that a migration is noticed promptly.
constexpr base::Duration max_uncounted_delay = 30s;
// Retries are spread over this long for each waiting message. A queue delivers its oldest message first, so
// without that, many waiting messages would starve the fresh ones behind them.
constexpr base::Duration spread_per_record = 5ms;
constexpr base::Duration max_retry_spread = 1min;
// The quota of fresh messages grows eightfold with each round, up to 8^4.
constexpr uint64_t max_quota_exponent = 4;
constexpr size_t max_error_runs = 1000;
// A message that is overdue by this much has left by another path, such as another node or a purge.
constexpr base::Duration overdue_in_health = 10s;
constexpr base::Duration overdue_record_lifetime = 1h;

}  // namespace

base::Instant RetryPolicy::get_next_dispatch_time() const {
  if (!is_paused()) return {};
  return fresh_probe_quota_ > 0 ? retry_after_ends_at_ : std::max(retry_after_ends_at_, next_round_at_);
}

// Whole batches get through a run of poison sooner.
std::optional<size_t> RetryPolicy::get_probe_size(size_t batch_size) const {
  if (!is_paused()) return std::nullopt;
  return state_ == State::repeated_error ? batch_size : 1;
}

std::expected<RetryPolicy::Attempt, base::Duration> RetryPolicy::record_dispatch(Batch& batch,
                                                                                 base::Instant now) {
  last_activity_at_ = now;
  if (is_paused()) {
    select_probes(batch, now);
    if (!batch.empty() && std::ranges::all_of(batch, &Delivery::is_deferred))
      return std::unexpected(draw_paused_delay(now));
  }
  if (!records_.empty()) {
    for (Delivery& message : batch) {
      const auto record = records_.find(message.id);
      message.alone = record != records_.end() && record->second.needs_own_transaction;
    }
  }
  return Attempt{++last_dispatched_, last_success_};
}

void RetryPolicy::select_probes(Batch& batch, base::Instant now) {
  if (now >= next_round_at_) {
    fresh_probe_quota_ =
        state_ == State::repeated_error ? size_t{1} << (3 * std::min(probe_round_, max_quota_exponent)) : 1;
    may_probe_with_retry_ = true;
    schedule_probe_round(now);
  }
  std::unordered_map<std::string_view, bool> deferred_groups;  // A FIFO group goes as its first message does.
  for (Delivery& message : batch) {
    if (const auto group = deferred_groups.find(message.group); group != deferred_groups.end()) {
      message.is_deferred = group->second;
      continue;
    }
    const auto record = records_.find(message.id);
    const bool has_failed = record != records_.end() && record->second.failure_count > 0;
    message.is_deferred = has_failed && !std::exchange(may_probe_with_retry_, false);
    if (settings_.fifo) deferred_groups[message.group] = message.is_deferred;
  }
}

// Half of the interval is certain, so that rounds never come in a burst.
void RetryPolicy::schedule_probe_round(base::Instant now) {
  const base::Duration ceiling = probe_backoff.ceiling(++probe_round_);
  next_round_at_ = now + random_.between(ceiling / 2, ceiling);
}

std::vector<Disposition> RetryPolicy::record_results(const Attempt& attempt, const Batch& batch,
                                                     const BatchResult& outcome, uint32_t max_receives,
                                                     base::Instant now) {
  last_activity_at_ = now;
  advance_unpaused_time(now);
  remove_stale_records(now);
  // One message of a probe may be what makes the sink unavailable, and would spoil the next probe too.
  const bool is_lost_probe = is_probe(attempt) && outcome.sink_error && batch.size() > 1;
  update_state(attempt, batch, outcome, now);

  const bool has_success = std::ranges::any_of(outcome.results, &DeliveryResult::shows_sink_works);
  std::vector<Disposition> dispositions(batch.size());
  std::unordered_set<std::string_view> blocked_groups;
  for (size_t i = 0; i < batch.size(); ++i) {
    const Delivery& message = batch[i];
    const DeliveryResult& result = outcome.results[i];
    Disposition& disposition = dispositions[i];
    if (result.succeeded()) {
      disposition.action = Disposition::remove;
    } else if (blocked_groups.contains(message.group)) {
      continue;  // Whatever it met, it is judged only once it is first in its group.
    } else if (message.is_deferred) {
      disposition.delay = draw_paused_delay(now);
    } else if (result.kind == DeliveryResult::invalid) {
      disposition = {Disposition::dead_letter, {}, result.cause};
    } else if (result.kind == DeliveryResult::failed || result.kind == DeliveryResult::unavailable) {
      disposition = record_failure(attempt, message, result, max_receives, now);
      // A sink finds a failure first and commits the rest of the batch afterwards.
      if (const auto record = records_.find(message.id); has_success && record != records_.end())
        record->second.failed_after = std::min(record->second.failed_after, attempt.number - 1);
    } else if (result.needs_own_transaction || is_lost_probe) {
      if (FailureRecord* record = find_or_add_record(message.id)) {
        record->needs_own_transaction = true;
        record->retry_at = unpaused_time_;
      }
    }

    if (disposition.action == Disposition::retry || disposition.action == Disposition::postpone) {
      if (settings_.fifo) blocked_groups.insert(message.group);
    } else if (!records_.empty()) {
      records_.erase(message.id);
    }
  }
  return dispositions;
}

bool RetryPolicy::is_isolated(const Attempt& attempt, const Delivery& message,
                              const DeliveryResult& result) const {
  const auto found = records_.find(message.id);
  if (found == records_.end() || attempt.last_success <= found->second.failed_after) return false;
  // Evidence about one class of error says nothing about another.
  const DeliveryResult& previous = found->second.error;
  return previous.kind == result.kind && previous.is_retryable == result.is_retryable;
}

// Rules 1 and 3.
void RetryPolicy::update_state(const Attempt& attempt, const Batch& batch, const BatchResult& outcome,
                               base::Instant now) {
  const auto& results = outcome.results;
  const bool was_probe = is_probe(attempt);
  const bool has_success = std::ranges::any_of(results, &DeliveryResult::shows_sink_works);
  if (has_success) {
    last_success_ = std::max(last_success_, attempt.number);
    if (!is_paused() || was_probe) error_runs_.clear();
    if (was_probe) set_state(State::running, now);
  }
  // A later attempt has succeeded, so this one says nothing about the sink as it is now.
  if (attempt.number < last_success_) return;
  if (outcome.sink_error) return record_sink_error(*outcome.sink_error, now);

  bool has_response = batch.empty();
  for (size_t i = 0; i < batch.size(); ++i) {
    const DeliveryResult& result = results[i];
    has_response |=
        result.kind != DeliveryResult::not_attempted && result.kind != DeliveryResult::unavailable;
    if (has_success || result.succeeded() || is_isolated(attempt, batch[i], result)) continue;
    if (result.kind == DeliveryResult::unavailable) {
      retry_after_ends_at_ = std::max(retry_after_ends_at_, now + result.retry_after);
      return pause(State::sink_unavailable, result.summary, now);
    }
    // A dry run may fail merely because the message ahead of it did, so it only adds to that one's run.
    if (result.kind == DeliveryResult::failed ||
        (result.kind == DeliveryResult::dry_run_failed && error_runs_.contains(result.error_signature)))
      extend_error_run(batch[i], result, now);
  }
  if (was_probe && has_response && state_ == State::sink_unavailable) set_state(State::running, now);
}

void RetryPolicy::extend_error_run(const Delivery& message, const DeliveryResult& result, base::Instant now) {
  if (error_runs_.size() >= max_error_runs && !error_runs_.contains(result.error_signature))
    std::erase_if(error_runs_, [](const auto& run) { return run.second.size() < max_error_run; });
  if (error_runs_.size() >= max_error_runs && !error_runs_.contains(result.error_signature)) return;
  std::unordered_set<std::string>& ids = error_runs_[result.error_signature];
  if (ids.size() < max_error_run) ids.insert(message.id);
  if (ids.size() < max_error_run || state_ == State::repeated_error) return;
  for (const std::string& id : ids) {
    if (const auto record = records_.find(id); record != records_.end()) record->second.was_in_pause = true;
  }
  pause(State::repeated_error,
        fmt::format("{} consecutive messages failed with the same error: {}", ids.size(), result.summary),
        now);
}

void RetryPolicy::record_sink_error(const DeliveryResult& error, base::Instant now) {
  last_activity_at_ = now;
  pause(State::sink_unavailable, error.summary, now);
  fresh_probe_quota_ = 0;
  if (now >= next_round_at_) schedule_probe_round(now);
}

void RetryPolicy::pause(State state, std::string reason, base::Instant now) {
  if (!is_paused()) {
    ++pause_count_;
    paused_after_ = last_dispatched_;
    probe_round_ = fresh_probe_quota_ = 0;
    schedule_probe_round(now);
  } else if (state != state_) {
    // One is left, or retries that alternate between the two states would take every round.
    fresh_probe_quota_ = std::min<size_t>(fresh_probe_quota_, 1);
  }
  set_state(state, now);
  pause_reason_ = std::move(reason);
}

void RetryPolicy::set_state(State state, base::Instant now) {
  advance_unpaused_time(now);
  state_ = state;
}

void RetryPolicy::set_suspended(bool suspended, base::Instant now) {
  advance_unpaused_time(now);
  suspended_ = suspended;
  last_activity_at_ = now;
}

void RetryPolicy::advance_unpaused_time(base::Instant now) {
  const base::Instant since = std::exchange(unpaused_time_updated_at_, now);
  if (!is_paused() && !suspended_) unpaused_time_ += now - since;
}

RetryPolicy::FailureRecord* RetryPolicy::find_or_add_record(const std::string& id) {
  return records_.size() < max_records || records_.contains(id) ? &records_[id] : nullptr;
}

Disposition RetryPolicy::record_failure(const Attempt& attempt, const Delivery& message,
                                        const DeliveryResult& result, uint32_t max_receives,
                                        base::Instant now) {
  const bool isolated = is_isolated(attempt, message, result);
  FailureRecord* record = find_or_add_record(message.id);
  if ((record == nullptr || record->failure_count == 0) && fresh_probe_quota_ > 0) --fresh_probe_quota_;
  // Without a record nothing counts, until those that have one have left and made room.
  if (record == nullptr) return {Disposition::postpone, result.retry_after + draw_paused_delay(now)};

  if (record->failure_count++ == 0) record->first_failed_at = unpaused_time_;
  record->was_in_pause |= is_paused() || result.kind == DeliveryResult::unavailable;
  if (record->was_in_pause || record->error.kind != result.kind ||
      record->error.is_retryable != result.is_retryable)
    record->failed_after = last_dispatched_;
  record->needs_own_transaction |= result.needs_own_transaction || result.kind == DeliveryResult::unavailable;
  record->error = result;

  Disposition disposition = decide_retry(*record, message, isolated, max_receives, now);
  record->retry_at = unpaused_time_ + disposition.delay;
  record->error.cause = result.cause.substr(0, max_cause_bytes);
  record->error.cause.shrink_to_fit();
  return disposition;
}

// Rules 4 and 5.
Disposition RetryPolicy::decide_retry(const FailureRecord& record, const Delivery& message, bool isolated,
                                      uint32_t max_receives, base::Instant now) {
  const DeliveryResult& error = record.error;
  if (is_paused()) return {Disposition::postpone, std::max(error.retry_after, draw_paused_delay(now))};

  const bool is_unavailable = error.kind == DeliveryResult::unavailable;
  if (isolated && !error.is_retryable && !is_unavailable) {
    // The first failure could not be isolated when it happened, and counts now.
    const uint32_t counted = message.failures + 2;
    if (counted >= max_receives)
      return {Disposition::dead_letter, {}, fmt::format("{} (attempt {})", error.cause, counted)};
    return {Disposition::retry, error.retry_after + settings_.backoff.delay(counted, random_)};
  }

  const base::Duration time_left = settings_.max_retry_age - (unpaused_time_ - record.first_failed_at);
  if (time_left <= 0s && (isolated || !is_unavailable)) {
    return {Disposition::dead_letter,
            {},
            fmt::format("{} (still failing after max_retry_age, {})", error.cause,
                        base::format_duration(settings_.max_retry_age))};
  }
  const base::Duration ceiling = std::min(settings_.backoff.ceiling(record.failure_count),
                                          std::max(max_uncounted_delay, get_retry_spread()));
  const base::Duration delay =
      random_.between({}, ceiling) + (record.failure_count == 1 ? first_retry_delay : 0s);
  return {Disposition::postpone, error.retry_after + std::min(delay, std::max(time_left, first_retry_delay))};
}

base::Duration RetryPolicy::get_retry_spread() const {
  return std::clamp(spread_per_record * static_cast<int64_t>(records_.size()), probe_backoff.initial,
                    max_retry_spread);
}

// The message returns at a random time in the next round or later, so that the retry that a round takes is
// not always the oldest message.
base::Duration RetryPolicy::draw_paused_delay(base::Instant now) {
  return std::max(next_round_at_, now) - now + random_.between({}, get_retry_spread());
}

void RetryPolicy::record_idle(base::Instant now) {
  if (is_paused() && now > std::max(last_activity_at_, retry_after_ends_at_) + 2 * max_retry_spread)
    set_state(State::running, now);
}

void RetryPolicy::forget_message(const std::string& id, base::Instant now) {
  if (records_.erase(id) == 0) return;
  for (auto& [signature, ids] : error_runs_) ids.erase(id);
  if (!records_.empty()) return;
  error_runs_.clear();
  set_state(State::running, now);
}

void RetryPolicy::remove_stale_records(base::Instant now) {
  if (now < next_sweep_at_) return;
  next_sweep_at_ = now + 1min;
  std::erase_if(records_, [&](const auto& record) {
    return unpaused_time_ > record.second.retry_at + overdue_record_lifetime;
  });
}

std::string RetryPolicy::get_error(const std::string& id) const {
  const auto record = records_.find(id);
  return record == records_.end() ? "" : record->second.error.cause;
}

std::string RetryPolicy::describe_problem(base::Instant now) {
  if (is_paused()) return pause_reason_;
  advance_unpaused_time(now);
  // One failure is routine. The same message is named for as long as it waits, which keeps the log quiet.
  const auto is_waiting = [&](const auto& record) {
    return record.second.failure_count > 1 && unpaused_time_ < record.second.retry_at + overdue_in_health;
  };
  auto record = records_.find(reported_id_);
  if (record == records_.end() || !is_waiting(*record)) record = std::ranges::find_if(records_, is_waiting);
  if (record == records_.end()) return {};
  reported_id_ = record->first;
  return fmt::format("message {} is waiting for a retry: {}", reported_id_, record->second.error.summary);
}

}  // namespace stockade::drain
