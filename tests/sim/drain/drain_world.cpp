#include "sim/drain/drain_world.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "service/drain/retry_policy.h"
#include "service/drain/slow_start.h"
#include "sim/drain/scenario.h"

namespace stockade::drain::sim {
namespace {

// How long a good message that is first in its group may wait for its first attempt, outside an outage.
constexpr base::Duration max_stall = 90s;
// After the last outage a good message arrives this often, until every other has left.
constexpr base::Duration trickle_interval = 30s;
constexpr base::Duration max_time_to_empty = 24h;

class DrainWorld {
 public:
  DrainWorld(uint64_t seed, PlantedBug bug)
      : random_(seed),
        bug_(bug),
        scenario_(random_),
        policy_({{1s, 30s},
                 bug == PlantedBug::never_expires ? 1000h : max_retry_age,
                 scenario_.fifo && bug != PlantedBug::ignores_groups},
                seed),
        slow_start_(scenario_.batch_size * scenario_.concurrency) {}

  std::string run() {
    while (violation_.empty() && (next_arrival_ < scenario_.messages.size() || !queue_.empty())) {
      if (now_ > scenario_.end_time + max_time_to_empty)
        return fmt::format("message {} never left the queue", queue_.begin()->first);
      admit_arrivals();
      while (!inflight_.empty() && inflight_.begin()->first <= now_)
        conclude(std::move(inflight_.extract(inflight_.begin()).mapped()));
      while (dispatch_batch()) {
      }
      check_for_stall();
      now_ = find_next_event();
    }
    return violation_;
  }

 private:
  struct Queued {
    base::Instant due_at;
    base::Instant first_in_group_since;
    uint32_t failures = 0;
    bool is_leased = false;
    bool has_reached_sink = false;
  };
  struct Inflight {
    Batch batch;
    RetryPolicy::Attempt attempt;
    base::Instant started_at;
    BatchResult outcome;
  };

  static size_t get_index(const Delivery& message) { return message.receipt.sequence; }

  void admit_arrivals() {
    if (next_arrival_ == scenario_.messages.size() && now_ >= next_trickle_at_) {
      scenario_.messages.push_back({.arrives_at = now_, .group = scenario_.fifo ? "trickle" : ""});
      next_trickle_at_ = now_ + trickle_interval;
    }
    for (; next_arrival_ < scenario_.messages.size() && scenario_.messages[next_arrival_].arrives_at <= now_;
         ++next_arrival_)
      queue_[next_arrival_] = {now_, now_};
  }

  base::Instant find_next_event() const {
    base::Instant next = next_arrival_ < scenario_.messages.size()
                             ? scenario_.messages[next_arrival_].arrives_at
                             : std::max(next_trickle_at_, now_ + 1ms);
    if (!inflight_.empty()) next = std::min(next, inflight_.begin()->first);
    if (policy_.get_next_dispatch_time() > now_) return std::min(next, policy_.get_next_dispatch_time());
    for (const auto& [index, queued] : queue_) {
      if (queued.due_at > now_) next = std::min(next, queued.due_at);
    }
    return next;
  }

  // Oldest first. A FIFO group is held back while one of its messages is leased or delayed.
  Batch lease_batch(size_t limit) {
    Batch batch;
    std::set<std::string_view> blocked_groups;
    for (const auto& [index, queued] : queue_) {
      if (scenario_.fifo && queued.is_leased) blocked_groups.insert(scenario_.messages[index].group);
    }
    for (auto& [index, queued] : queue_) {
      const std::string& group = *groups_.insert(scenario_.messages[index].group).first;
      if (scenario_.fifo && queued.due_at > now_) blocked_groups.insert(group);
      if (queued.is_leased || queued.due_at > now_ || blocked_groups.contains(group)) continue;
      queued.is_leased = true;
      batch.push_back({.id = std::to_string(index),
                       .group = group,
                       .failures = bug_ == PlantedBug::forgets_failure_count ? 0 : queued.failures,
                       .receipt = {.sequence = index}});
      if (batch.size() == limit) break;
    }
    return batch;
  }

  bool dispatch_batch() {
    size_t room = slow_start_.get_allowance();
    for (const auto& [done_at, inflight] : inflight_) room -= std::min(room, inflight.batch.size());
    if (room == 0 || inflight_.size() >= (policy_.is_paused() ? 1 : scenario_.concurrency) ||
        now_ < policy_.get_next_dispatch_time())
      return false;
    Batch batch = lease_batch(std::min(room, scenario_.batch_size));
    if (batch.empty()) return false;
    const auto attempt = policy_.record_dispatch(batch, now_);
    if (!attempt) {
      for (const Delivery& message : batch) settle(message, {Disposition::postpone, attempt.error()});
      return bug_ != PlantedBug::probes_only_the_oldest;
    }
    // The sink acts at some instant between the request and the response.
    const base::Duration latency = random_.between(1ms, 200ms);
    BatchResult outcome = write_batch(batch, now_ + random_.between({}, latency));
    inflight_.emplace(now_ + latency, Inflight{std::move(batch), *attempt, now_, std::move(outcome)});
    return true;
  }

  DeliveryResult try_message(size_t index, base::Instant time) {
    const ModelMessage& message = scenario_.messages[index];
    DeliveryResult result{DeliveryResult::applied};
    if (const Outage* outage = scenario_.find_outage(time)) {
      result = outage->error;
      if (!queue_.at(index).has_reached_sink) outage_witnesses_[outage].insert(index);
    } else if (message.kind == ModelMessage::poison ||
               (message.kind == ModelMessage::ahead_of_migration && time < scenario_.migration_at)) {
      result = message.error;
    }
    if (bug_ == PlantedBug::trusts_error_codes && result.error_signature == "2")
      result.kind = DeliveryResult::invalid;
    if (bug_ == PlantedBug::never_sees_repeated_error) result.error_signature += std::to_string(index * 10);
    if (bug_ == PlantedBug::ignores_migrations) result.is_retryable = false;
    return result;
  }

  BatchResult write_batch(const Batch& batch, base::Instant time) {
    BatchResult outcome{std::vector<DeliveryResult>(batch.size())};
    const Outage* outage = scenario_.find_outage(time);
    std::vector<DeliveryResult> results;
    bool lost_connection = outage != nullptr && outage->is_unreachable;
    for (size_t i = 0; i < batch.size() && !lost_connection; ++i) {
      results.push_back(batch[i].is_deferred ? DeliveryResult{} : try_message(get_index(batch[i]), time));
      // A shared transaction does not show which message made the database unavailable.
      lost_connection = results[i].kind == DeliveryResult::unavailable && batch.size() > 1 && !batch[i].alone;
    }
    if (lost_connection) {
      outcome.sink_error.emplace(DeliveryResult::unavailable);
      return outcome;
    }
    std::set<std::string_view> failed_groups;
    std::vector<size_t> followers;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (batch[i].is_deferred) continue;
      // An invalid body is found before any transaction, wherever it is in its group.
      if (failed_groups.contains(batch[i].group) && results[i].kind != DeliveryResult::invalid) {
        followers.push_back(i);
        continue;
      }
      outcome.results[i] = results[i];
      queue_.at(get_index(batch[i])).has_reached_sink = true;
      if (scenario_.fifo && !results[i].succeeded()) failed_groups.insert(batch[i].group);
    }
    if (std::ranges::any_of(outcome.results, &DeliveryResult::succeeded)) return outcome;
    for (const size_t i : followers) {
      outcome.results[i] = results[i];
      outcome.results[i].kind =
          results[i].succeeded() ? DeliveryResult::dry_run_passed : DeliveryResult::dry_run_failed;
    }
    return outcome;
  }

  void conclude(Inflight inflight) {
    if (bug_ == PlantedBug::orders_by_completion) inflight.attempt.last_success = last_success_;
    if (std::ranges::any_of(inflight.outcome.results, &DeliveryResult::succeeded))
      last_success_ = UINT64_MAX - 1;
    const bool was_paused = policy_.is_paused();
    const auto dispositions = policy_.record_results(inflight.attempt, inflight.batch, inflight.outcome,
                                                     scenario_.max_receives, now_);
    if (policy_.is_paused() || was_paused) {
      slow_start_.restart(policy_.get_probe_size(scenario_.batch_size).value_or(slow_start_.get_allowance()),
                          now_);
    } else if (std::ranges::any_of(inflight.outcome.results, &DeliveryResult::succeeded)) {
      slow_start_.record_success(inflight.started_at, now_);
    }
    for (size_t i = 0; i < dispositions.size(); ++i) settle(inflight.batch[i], dispositions[i]);
  }

  void settle(const Delivery& message, const Disposition& disposition) {
    const size_t index = get_index(message);
    Queued& queued = queue_.at(index);
    if (disposition.action == Disposition::retry || disposition.action == Disposition::postpone) {
      queued.is_leased = false;
      queued.due_at = bug_ == PlantedBug::probes_only_the_oldest && policy_.is_paused()
                          ? policy_.get_next_dispatch_time()
                          : now_ + disposition.delay;
      if (disposition.action == Disposition::retry && ++queued.failures >= scenario_.max_receives)
        violation_ = fmt::format("message {} was retried after max_receives", index);
      return;
    }
    if (disposition.action == Disposition::dead_letter) check_dead_letter(index);
    queue_.erase(index);
    if (!scenario_.fifo) return;
    for (auto& [other, follower] : queue_) {
      if (scenario_.messages[other].group != message.group) continue;
      if (other < index) violation_ = fmt::format("message {} left ahead of {} in its group", index, other);
      follower.first_in_group_since = now_;
    }
  }

  // The one exception: an outage that too few messages have met looks like poison on a quiet queue, once it
  // has lasted max_retry_age.
  void check_dead_letter(size_t index) {
    if (scenario_.messages[index].kind == ModelMessage::poison) return;
    for (const Outage& outage : scenario_.outages) {
      if (now_ >= outage.start + max_retry_age - 1s && now_ < outage.end + 1s &&
          outage.error.kind == DeliveryResult::failed &&
          outage_witnesses_[&outage].size() < RetryPolicy::max_error_run)
        return;
    }
    violation_ = fmt::format("good message {} was dead-lettered", index);
  }

  void check_for_stall() {
    base::Instant healthy_since;
    for (const Outage& outage : scenario_.outages) {
      if (now_ >= outage.start) healthy_since = outage.end;
    }
    std::set<std::string_view> groups;
    for (const auto& [index, queued] : queue_) {
      if (scenario_.fifo && !groups.insert(scenario_.messages[index].group).second) continue;
      if (!queued.has_reached_sink && now_ > std::max(queued.first_in_group_since, healthy_since) + max_stall)
        violation_ = fmt::format("message {} was stalled by messages of other groups", index);
    }
  }

  base::Random random_;
  const PlantedBug bug_;
  Scenario scenario_;
  RetryPolicy policy_;
  SlowStartController slow_start_;

  base::Instant now_ = start_time;
  size_t next_arrival_ = 0;
  base::Instant next_trickle_at_ = scenario_.end_time + 1min;
  std::map<size_t, Queued> queue_;                   // By index in the scenario.
  std::set<std::string> groups_;                     // Keeps each Delivery::group alive.
  std::multimap<base::Instant, Inflight> inflight_;  // By the time of the response.
  std::map<const Outage*, std::set<size_t>> outage_witnesses_;
  uint64_t last_success_ = 0;
  std::string violation_;
};

}  // namespace

std::string simulate_drain(uint64_t seed, PlantedBug bug) { return DrainWorld(seed, bug).run(); }

}  // namespace stockade::drain::sim
