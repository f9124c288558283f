#pragma once

#include <expected>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/random.h"
#include "policy/backoff.h"
#include "service/drain/delivery.h"

namespace stockade::drain {

// Decides what happens to each message after a delivery, and when the drain pauses. It reads no clock and
// does no I/O. The first rule that matches applies:
//
//   1. The sink is unreachable or unavailable       Pause. Nothing counts
//   2. The message is invalid                       Dead-letter it
//   3. `max_error_run` messages in a row have the   Pause. Nothing counts
//      same error, with no success since
//   4. The error is retryable, or nothing has       Retry. Dead-letter it after `max_retry_age` of unpaused
//      succeeded since the message first failed     time
//   5. Any other error                              It counts. Dead-letter it at `max_receives`
//
// A failure is *isolated* if a success lies strictly between it and the message's first failure: dispatched
// after that one was recorded, and recorded before this one was dispatched. So neither the start nor the end
// of an outage isolates anything, however responses overtake each other. An isolated failure is evidence
// about its message and not about the sink, so it never pauses the drain. A message that has been part of a
// pause needs a new success for each isolated failure, so a brief recovery costs it one attempt.
class RetryPolicy {
 public:
  static constexpr size_t max_error_run = 3;
  static constexpr size_t max_records = 100'000;
  static constexpr size_t max_cause_bytes = 512;  // In a record.
  // Lets other messages reach the sink before the first retry, so that it can be isolated.
  static constexpr base::Duration first_retry_delay = 250ms;
  static constexpr policy::Backoff probe_backoff{200ms, 5s};

  //               rule 1                            rule 3
  //   running <------------> sink_unavailable      running <---------> repeated_error
  //           any response                                  a success
  enum class State : uint8_t { running, sink_unavailable, repeated_error };

  struct Settings {
    policy::Backoff backoff;
    base::Duration max_retry_age{};
    bool fifo = false;
  };

  // One batch on its way to the sink. Numbers rise from 1 in the order of dispatch.
  struct Attempt {
    uint64_t number = 0;
    uint64_t last_success = 0;  // The highest number that was known to have succeeded at its dispatch.
  };

  RetryPolicy(const Settings& settings, uint64_t seed) : settings_(settings), random_(seed) {}

  State get_state() const { return state_; }
  bool is_paused() const { return state_ != State::running; }
  uint64_t get_pause_count() const { return pause_count_; }
  // No batch may be dispatched before this. While paused, only one may be outstanding.
  base::Instant get_next_dispatch_time() const;
  // How many messages that one may hold. Nothing while the drain is running.
  std::optional<size_t> get_probe_size(size_t batch_size) const;

  // Sets `Delivery::alone` and `Delivery::is_deferred`. If it defers every message, it returns the delay for
  // which to postpone them.
  std::expected<Attempt, base::Duration> record_dispatch(Batch& batch, base::Instant now);
  // Returns one disposition for each message.
  std::vector<Disposition> record_results(const Attempt& attempt, const Batch& batch,
                                          const BatchResult& outcome, uint32_t max_receives,
                                          base::Instant now);
  // Rule 1, for an error that no message took part in.
  void record_sink_error(const DeliveryResult& error, base::Instant now);

  // The queue has nothing to deliver. If that lasts, it was emptied some other way, and a pause ends.
  void record_idle(base::Instant now);
  // An operator has taken the message off the queue.
  void forget_message(const std::string& id, base::Instant now);
  // An operator's pause stops the retry age, as any other does.
  void set_suspended(bool suspended, base::Instant now);
  bool is_suspended() const { return suspended_; }

  // The last error of a message that is waiting, or an empty string. It may quote the message's values.
  std::string get_error(const std::string& id) const;
  // Why the drain is paused, or else one message that keeps failing. It quotes no values.
  std::string describe_problem(base::Instant now);

 private:
  struct FailureRecord {
    DeliveryResult error;  // The last one.
    uint32_t failure_count = 0;
    uint64_t failed_after = UINT64_MAX;  // A success with a higher number isolates the next failure.
    base::Duration first_failed_at{};    // In unpaused time.
    base::Duration retry_at{};           // Likewise.
    bool was_in_pause = false;
    bool needs_own_transaction = false;
  };

  void set_state(State state, base::Instant now);
  void pause(State state, std::string reason, base::Instant now);
  void advance_unpaused_time(base::Instant now);
  void schedule_probe_round(base::Instant now);
  bool is_probe(const Attempt& attempt) const { return is_paused() && attempt.number > paused_after_; }
  void select_probes(Batch& batch, base::Instant now);

  bool is_isolated(const Attempt& attempt, const Delivery& message, const DeliveryResult& result) const;
  void update_state(const Attempt& attempt, const Batch& batch, const BatchResult& outcome,
                    base::Instant now);
  void extend_error_run(const Delivery& message, const DeliveryResult& result, base::Instant now);
  FailureRecord* find_or_add_record(const std::string& id);
  Disposition record_failure(const Attempt& attempt, const Delivery& message, const DeliveryResult& result,
                             uint32_t max_receives, base::Instant now);
  Disposition decide_retry(const FailureRecord& record, const Delivery& message, bool isolated,
                           uint32_t max_receives, base::Instant now);
  base::Duration get_retry_spread() const;
  base::Duration draw_paused_delay(base::Instant now);
  void remove_stale_records(base::Instant now);

  Settings settings_;
  base::Random random_;

  State state_ = State::running;
  bool suspended_ = false;
  std::string pause_reason_;
  uint64_t pause_count_ = 0;
  uint64_t last_dispatched_ = 0;
  uint64_t last_success_ = 0;
  uint64_t paused_after_ = 0;  // Attempts up to this number cannot end the pause.
  base::Duration unpaused_time_{};
  base::Instant unpaused_time_updated_at_;
  base::Instant last_activity_at_;

  // While paused, each round of probes takes one message that has failed before, and a quota of fresh
  // messages.
  uint64_t probe_round_ = 0;
  base::Instant next_round_at_;
  base::Instant retry_after_ends_at_;
  size_t fresh_probe_quota_ = 0;
  bool may_probe_with_retry_ = false;

  std::unordered_map<std::string, FailureRecord> records_;  // By message id.
  // By error signature: the ids, up to `max_error_run`, that have failed since the last success.
  std::unordered_map<std::string, std::unordered_set<std::string>> error_runs_;
  std::string reported_id_;
  base::Instant next_sweep_at_;
};

}  // namespace stockade::drain
