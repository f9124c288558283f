#include "policy/running_operations.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace stockade::policy {
namespace {

constexpr base::Duration min_overtaken_age = 250ms;
constexpr base::Duration max_overtaken_age = 2s;
constexpr base::Duration scan_interval = 20ms;
constexpr base::Duration allowance_period = 1min;
constexpr double max_backend_queueing = 0.4;    // An inflation of 1.5.
constexpr double max_overtaken_queueing = 0.6;  // An inflation of 1.8.
constexpr size_t max_queued_inflation = 32;

size_t count_exempt(const WorkClass& work_class) {
  return std::min(work_class.running.size(), work_class.allowance);
}

// A class may queue by itself, as on a connection pool that other paths do not use. One server would work off
// such a queue in (length × baseline), so only an operation that is well past that age is waiting for
// something else.
base::Duration get_overtaken_age(const WorkClass& work_class) {
  const auto length = static_cast<int64_t>(work_class.running.size() - work_class.overtaken_count);
  return std::clamp(2 * length * work_class.baseline.get(), min_overtaken_age, max_overtaken_age);
}

}  // namespace

RunningOperations::~RunningOperations() {
  for (RunningOperation& running : by_age_) running.work_class->running.clear();
}

void RunningOperations::update_class(WorkClass& work_class, const auto& change) {
  exempt_count_ -= count_exempt(work_class);
  change();
  exempt_count_ += count_exempt(work_class);
}

RunningOperation& RunningOperations::start(const std::shared_ptr<WorkClass>& work_class,
                                           const RequestClass& request_class, base::Instant now) {
  if (unused_.empty()) unused_.push_back(storage_.emplace_back());
  RunningOperation& running = unused_.back();
  unused_.pop_back();
  running = {.work_class = work_class,
             .address = request_class.address,
             .client = request_class.get_client(),
             .granted = now};
  ++by_address_[running.address % bucket_count];
  ++by_client_[running.client % bucket_count];
  by_age_.push_back(running);
  WorkClass& own = *work_class;
  update_class(own, [&] {
    if (now - own.allowance_reviewed >= allowance_period) {
      const bool was_idle = own.running.empty() && now - own.last_end >= allowance_period;
      own.allowance = was_idle ? 0 : std::min(own.allowance, own.recent_peak);
      own.allowance_reviewed = now;
      own.recent_peak = 0;
    }
    own.running.push_back(running);
  });
  own.recent_peak = std::max(own.recent_peak, own.running.size());
  running.is_exempt = own.running.size() <= own.allowance;
  running.concurrency = count_limited() + (running.is_exempt ? own.running.size() - own.overtaken_count : 0);
  return running;
}

void RunningOperations::end(RunningOperation& running, const Operation& operation, base::Instant now) {
  WorkClass& own = *running.work_class;
  const bool timed_out = operation.outcome == Outcome::timeout;
  if (operation.outcome == Outcome::ok || timed_out) {
    const double inflation = own.get_inflation(operation.latency, operation.items);
    const auto max_inflation =
        static_cast<double>(std::min(std::max(own.recent_peak, size()), max_queued_inflation));
    const double explained = timed_out ? max_inflation : inflation <= max_inflation ? inflation : 1;
    const double queueing = std::log(std::max(explained, 0.25));
    own.queueing += (queueing - own.queueing) / 16;
    queueing_ += (queueing - queueing_) / 32;
    if (!timed_out && (inflation <= 2 || !own.baseline.is_known()))
      mark_overtaken(running, operation.latency, now);
  }
  update_class(own, [&] {
    own.running.erase(own.running.iterator_to(running));
    if (timed_out && own.allowance > 0) --own.allowance;
  });
  own.overtaken_count -= running.is_overtaken ? 1 : 0;
  own.last_end = now;
  --by_address_[running.address % bucket_count];
  --by_client_[running.client % bucket_count];
  by_age_.erase(by_age_.iterator_to(running));
  running.work_class.reset();
  unused_.push_back(running);
}

void RunningOperations::mark_overtaken(const RunningOperation& overtaker, base::Duration latency,
                                       base::Instant now) {
  const base::Instant started_before = now - std::max(min_overtaken_age, 4 * latency);
  if (now < next_scan_ || by_age_.front().granted >= started_before) return;
  next_scan_ = now + scan_interval;
  for (RunningOperation& running : by_age_) {
    if (&running == &overtaker || running.granted >= started_before) break;
    if (running.work_class != overtaker.work_class || running.work_class->get_baseline().is_known())
      try_mark_overtaken(running, now);
  }
}

void RunningOperations::mark_streams(base::Instant now) {
  if (now < next_stream_scan_) return;
  next_stream_scan_ = now + scan_interval;
  for (RunningOperation& running : by_age_) {
    const base::Duration age = now - running.granted;
    if (age < min_overtaken_age) break;
    if (running.head_latency && 4 * *running.head_latency < age) try_mark_overtaken(running, now);
  }
}

void RunningOperations::try_mark_overtaken(RunningOperation& running, base::Instant now) {
  WorkClass& own = *running.work_class;
  // Where operations share cores, a few are quick under any load.
  if (running.is_overtaken || queueing_ > max_backend_queueing || own.queueing > max_overtaken_queueing ||
      now - running.granted < get_overtaken_age(own))
    return;
  running.is_overtaken = true;
  ++own.overtaken_count;
  // The margin lets the allowance grow geometrically.
  update_class(own, [&] { own.allowance = std::max(own.allowance, own.overtaken_count * 3 / 2); });
}

size_t RunningOperations::count_started_before(base::Instant time) const {
  const auto is_later = [&](const RunningOperation& running) { return running.granted >= time; };
  return std::distance(by_age_.begin(), std::ranges::find_if(by_age_, is_later));
}

std::pair<const WorkClass*, size_t> RunningOperations::find_largest_class(base::Instant time) const {
  std::map<const WorkClass*, size_t> counts;
  std::pair<const WorkClass*, size_t> largest{};
  for (const RunningOperation& running : by_age_) {
    if (running.granted >= time) break;
    const size_t count = ++counts[running.work_class.get()];
    if (count > largest.second) largest = {running.work_class.get(), count};
  }
  return largest;
}

}  // namespace stockade::policy
