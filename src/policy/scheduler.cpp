#include "policy/scheduler.h"

#include <algorithm>
#include <utility>

namespace stockade::policy {
namespace {

constexpr base::Duration tick_interval = 10ms;
constexpr base::Duration expensive_item_hold = 1ms;
constexpr base::Duration max_gathering = 2ms;
constexpr base::Duration stalled_age = 1s;
constexpr base::Duration request_memory = 10s;
constexpr double retries_per_operation = 0.2;
// Queues take turns, so a choice among the first few is fair and costs the same with a thousand of them.
constexpr size_t max_compared_queues = 64;
// Lighter classes share one queue, or a client would get a turn for each path that it asks for.
constexpr size_t min_separate_queue_load = 4;
constexpr size_t max_excess_over_limit = 4;

}  // namespace

Scheduler::Scheduler(const BudgetSettings& settings) : settings_(settings), limit_(settings) {}

void Scheduler::configure(const BudgetSettings& settings) {
  settings_ = settings;
  limit_.configure(settings);
  // The reload may have corrected the backend's address, while a probe of the old one hangs.
  circuit_.close();
}

size_t Scheduler::get_reported_limit() const {
  if (!settings_.adaptive) return ceiling();
  return std::min(ceiling(), limit_.get_without_probe() + in_use() - running_.count_limited());
}

Rate Scheduler::get_rate() const {
  return {.per_second = settings_.rate * rate_share_, .burst = std::max(1.0, settings_.burst * rate_share_)};
}

std::optional<Operation> Scheduler::try_grant(Lane& lane, const RequestClass& request_class,
                                              base::Instant now) {
  if (waiting_ > 0 || !is_backend_ready(now)) return std::nullopt;
  PathQueues& path = lane.find_path(request_class.path_shape);
  if (!has_room_for(*path.work_class, now)) return std::nullopt;
  requests_.record(path.work_class.get(), now);
  return start(lane, path, request_class, 1, now);
}

std::optional<Refusal> Scheduler::enqueue(Lane& lane, Waiting& waiting, Priority priority,
                                          base::Instant now) {
  if (const auto refusal = find_common_refusal(priority, now)) return refusal;
  if (waiting_ >= settings_.max_waiters) return Refusal::too_many_waiters;
  waiting.priority = priority;
  waiting.since = now;
  admit(lane, waiting, now);
  return std::nullopt;
}

std::optional<Refusal> Scheduler::put_back(Lane& lane, Waiting& waiting, base::Instant now) {
  if (const auto refusal = find_common_refusal(waiting.priority, now)) return refusal;
  admit(lane, waiting, now);
  return std::nullopt;
}

void Scheduler::admit(Lane& lane, Waiting& waiting, base::Instant now) {
  PathQueues& path = lane.find_path(waiting.request_class.path_shape);
  requests_.record(path.work_class.get(), now);
  waiting.lane = &lane;
  waiting.path = &path;
  link(waiting,
       path.waiting_count + path.work_class->running.size() >= min_separate_queue_load ? path : lane.shared);
}

void Scheduler::link(Waiting& waiting, PathQueues& path) {
  const auto priority = std::to_underlying(waiting.priority);
  FairQueue& queue = path.queues[priority];
  if (queue.empty()) active_[priority].push_back(queue);
  queue.push(waiting);
  ++waiting_;
  ++waiting.path->waiting_count;
  if (waiting.priority == Priority::live) ++waiting.lane->live_waiting_count;
}

void Scheduler::on_unlinked(Waiting& waiting) {
  auto& active = active_[std::to_underlying(waiting.priority)];
  if (waiting.queue->empty()) active.erase(active.iterator_to(*waiting.queue));
  --waiting_;
  --waiting.path->waiting_count;
  if (waiting.priority == Priority::live) --waiting.lane->live_waiting_count;
}

void Scheduler::withdraw(Waiting& waiting, base::Instant now) {
  if (waiting.priority == Priority::live) waiting.lane->overload.on_unserved(now - waiting.since, now);
  waiting.queue->remove(waiting);
  on_unlinked(waiting);
}

std::optional<Operation> Scheduler::grant_next(base::Instant now, std::vector<Waiting*>& granted) {
  const bool is_ready = is_backend_ready(now);
  gathering_ = {};
  if (waiting_ == 0 || !is_ready) return std::nullopt;
  using enum Priority;
  const std::array order = turn_ % 10 == 4   ? std::array{refresh, live, drain}
                           : turn_ % 10 == 9 ? std::array{drain, live, refresh}
                                             : std::array{live, refresh, drain};
  for (const Priority priority : order) {
    Waiting* const first = choose_waiter(priority, now);
    if (first == nullptr) continue;
    ++turn_;
    Lane& lane = *first->lane;
    FairQueue& queue = *first->queue;
    const size_t items = get_batch_size(*first);
    const base::Instant fresh_since = get_fresh_since(queue.get_oldest(), now);
    for (size_t taken = 0; taken < items; ++taken) {
      Waiting& waiting = *granted.emplace_back(&queue.peek(fresh_since));
      if (priority == live) lane.last_served_arrival = std::max(lane.last_served_arrival, waiting.since);
      queue.pop(waiting);
      on_unlinked(waiting);
    }
    return start(lane, *first->path, first->request_class, items, now);
  }
  return std::nullopt;
}

// Cheap requests go together even when permits are free. Expensive ones gain little by it, and are spread
// out.
size_t Scheduler::get_batch_size(const Waiting& first) const {
  // A probe that fails takes its requests with it.
  if (circuit_.open()) return 1;
  const size_t used = running_.count_limited();
  const size_t shares = first.lane->item_hold > expensive_item_hold && limit() > used ? limit() - used : 1;
  return std::min(first.lane->batching.size, (first.queue->size() + shares - 1) / shares);
}

// As in Nagle's algorithm (RFC 896), a part of a batch waits only while the lane has another out.
base::Instant Scheduler::get_gathering_deadline(FairQueue& queue) const {
  const Waiting& oldest = queue.get_oldest();
  const Lane& lane = *oldest.lane;
  if (!lane.batching.gathers || lane.in_use == 0 || queue.size() >= lane.batching.size) return {};
  // Those who wait by choice must leave room for those who have none.
  if (waiting_ >= settings_.max_waiters / 2) return {};
  return oldest.since + std::min(max_gathering, settings_.max_wait);
}

// The expected wait comes from what past operations cost, so a stall, in which none end, is not overload.
base::Instant Scheduler::get_fresh_since(const Waiting& oldest, base::Instant now) const {
  if (oldest.priority != Priority::live) return base::Instant::max();
  const Lane& lane = *oldest.lane;
  double item_seconds = base::to_seconds(lane.item_hold) / static_cast<double>(lane.in_use + 1);
  if (rate_limited())
    item_seconds =
        std::max(item_seconds, 1 / (get_rate().per_second * static_cast<double>(lane.batching.size)));
  const base::Duration expected_wait =
      base::from_seconds(std::min(static_cast<double>(lane.live_waiting_count) * item_seconds, 1e6));
  return lane.overload.is_overloaded(expected_wait, now - oldest.since, settings_.max_wait, now)
             ? now - OverloadDetector::fresh_age
             : base::Instant::max();
}

Waiting* Scheduler::choose_waiter(Priority priority, base::Instant now) {
  auto& active = active_[std::to_underlying(priority)];
  Waiting* best = nullptr;
  size_t fewest_permits = SIZE_MAX;
  size_t compared = 0;
  for (auto next = active.begin(); next != active.end() && compared < max_compared_queues;) {
    FairQueue& queue = *next;
    if (const base::Instant until = get_gathering_deadline(queue); now < until) {
      gathering_ = {gathering_.waiters + queue.size(), std::min(gathering_.until, until)};
      ++next;
      continue;
    }
    Waiting& waiting = queue.peek(get_fresh_since(queue.get_oldest(), now));
    const WorkClass& work_class = *waiting.path->work_class;
    if (has_room_for(work_class, now)) {
      ++compared;
      const size_t permits = work_class.running.size() + running_.count_for_client(waiting.request_class);
      if (permits < fewest_permits) {
        best = &waiting;
        fewest_permits = permits;
      }
    } else if (&queue != &waiting.path->queues[std::to_underlying(priority)] &&
               now - work_class.last_end > stalled_age && !work_class.running.empty()) {
      // Its class may have no room for a long time, and must not block the queue that it shares.
      const bool is_last = queue.size() == 1;
      if (is_last) ++next;
      queue.remove(waiting);
      on_unlinked(waiting);
      link(waiting, *waiting.path);
      continue;
    }
    ++next;
  }
  if (best != nullptr) active.splice(active.end(), active, active.iterator_to(*best->queue));
  return best;
}

std::optional<Refusal> Scheduler::find_common_refusal(Priority priority, base::Instant now) const {
  if (closed_) return Refusal::closed;
  if (circuit_.refuses(now) && !(priority == Priority::live && should_wait_for_recovery(now)))
    return Refusal::circuit_open;
  return std::nullopt;
}

bool Scheduler::is_backend_ready(base::Instant now) {
  if (waiting_ > 0) running_.mark_streams(now);
  limit_.on_time(running_, blocked() > 0, now);
  return !closed_ && in_use() < ceiling() && circuit_.may_start(now) &&
         (!rate_limited() || tokens_.available(get_rate(), now) >= 1);
}

// A permit cannot be taken back, and any operation may stall on a lock. So the last permits are kept for
// classes that hold few: a tenth while others are active, and a fifth from a class that has stalled.
size_t Scheduler::get_reserve(const WorkClass& work_class, base::Instant now) const {
  const bool has_active_others = requests_.get_other_than(&work_class) > now - request_memory;
  const base::Instant oldest_grant = work_class.running.front().granted;
  const bool is_overdue = now - oldest_grant > stalled_age ||
                          now - std::max(oldest_grant, work_class.last_end) > 3 * work_class.hold;
  if (!is_overdue && 4 * work_class.running.size() < ceiling()) return 0;
  const bool is_stalled = is_overdue || work_class.last_end < oldest_grant;
  if (is_stalled && (has_active_others || route_count_ > 1)) return (ceiling() + 4) / 5;
  return has_active_others ? ceiling() / 10 : 0;
}

bool Scheduler::has_room_for(const WorkClass& work_class, base::Instant now) const {
  const size_t used = running_.count_limited();
  // A limit that other classes have driven down, and now fill, must not shut this one out.
  if (work_class.running.empty())
    return used < limit() + (limit_.is_silent(now) ? std::min(limit(), max_excess_over_limit) : 0) ||
           work_class.allowance > 0;
  if (in_use() + get_reserve(work_class, now) >= ceiling()) return false;
  return used < limit() || work_class.running.size() < work_class.allowance;
}

Operation Scheduler::start(Lane& lane, PathQueues& path, const RequestClass& request_class, size_t items,
                           base::Instant now) {
  if (rate_limited()) tokens_.try_take(get_rate(), now);
  retry_tokens_ = std::min(max_retry_tokens, retry_tokens_ + retries_per_operation);
  ++lane.in_use;
  RunningOperation& running = running_.start(path.work_class, request_class, now);
  limit_.on_start(running, items);
  peak_in_use_ = std::max(peak_in_use_, in_use());
  return {.granted = now, .items = items, .probe = circuit_.on_start(now), .running = &running};
}

std::optional<Refusal> Scheduler::find_expiry(const Waiting& oldest, base::Instant now) const {
  if (const auto refusal = find_common_refusal(oldest.priority, now)) return refusal;
  if (now - oldest.since < settings_.max_wait) return std::nullopt;
  if (circuit_.open()) return Refusal::circuit_open;
  const bool was_passed_over = oldest.priority == Priority::live &&
                               oldest.lane->last_served_arrival > oldest.since + OverloadDetector::fresh_age;
  return was_passed_over ? Refusal::shed : Refusal::waited_too_long;
}

std::vector<Scheduler::Refused> Scheduler::tick(base::Instant now) {
  std::vector<Refused> refused;
  for (auto& active : active_) {
    for (auto next = active.begin(); next != active.end();) {
      FairQueue& queue = *next++;
      while (!queue.empty()) {
        const auto refusal = find_expiry(queue.get_oldest(), now);
        if (!refusal) break;
        refused.push_back({.waiting = &queue.get_oldest(), .refusal = *refusal});
        withdraw(queue.get_oldest(), now);
      }
    }
  }
  return refused;
}

base::Instant Scheduler::next_tick(base::Instant now) {
  const base::Duration for_token = rate_limited() ? tokens_.wait_for(get_rate(), now) : 0ns;
  const base::Duration next = for_token > 0ns ? std::min(for_token, tick_interval) : tick_interval;
  return std::min(now + next, gathering_.until);
}

void Scheduler::end_probe(Operation& operation, base::Instant now, base::Random& random) {
  circuit_.on_end(operation.outcome, std::exchange(operation.probe, false), now, random);
}

void Scheduler::end(Lane& lane, Operation operation, base::Instant now, base::Random& random) {
  // An origin may send its head at once and queue for the body.
  if (operation.running->head_latency && operation.outcome == Outcome::ok)
    operation.latency = now - operation.granted;
  --lane.in_use;
  circuit_.on_end(operation.outcome, operation.probe, now, random);
  RunningOperation& running = *operation.running;
  if (operation.outcome != Outcome::unused && operation.outcome != Outcome::unreachable) {
    const base::Duration hold = std::max(now - operation.granted, 1ns);
    running.work_class->for_each_learner([&](WorkClass& each) { update_average(each.hold, hold); });
    update_average(lane.item_hold, hold / static_cast<base::Duration::rep>(operation.items));
    if (operation.outcome == Outcome::timeout) {
      last_timeout_grant_ = std::max(last_timeout_grant_, operation.granted);
    } else {
      last_response_ = now;
    }
  }
  limit_.on_end(running, operation, running_, now);
  running_.end(running, operation, now);
}

bool Scheduler::try_retry() {
  if (retry_tokens_ < 1 || circuit_.open()) return false;
  // The retry earns tokens when it starts, like any operation, and must not pay for the next one.
  retry_tokens_ -= 1 + retries_per_operation;
  return true;
}

std::optional<Scheduler::Saturation> Scheduler::find_saturation(base::Instant now) const {
  if (blocked() == 0) return std::nullopt;
  const auto [work_class, count] = running_.find_largest_class(now - stalled_age);
  if (2 * count < ceiling() || work_class == nullptr) return std::nullopt;
  return Saturation{work_class->name, work_class->running.size()};
}

}  // namespace stockade::policy
