#include "net/wake_priority.h"

#include <sched.h>
#include <unistd.h>

#include <utility>

namespace stockade::net {

WakePriority::WakePriority(std::atomic<base::Instant>& last_busy, base::Instant now)
    : last_busy_(last_busy), counted_since_(now) {}

void WakePriority::review(base::Instant now) {
  if (now - counted_since_ < period) return;
  const double seconds = base::to_seconds(now - std::exchange(counted_since_, now));
  if (static_cast<double>(std::exchange(events_, 0)) >= busy_events_a_second * seconds) last_busy_ = now;
  const bool busy = last_busy_.load() > now - 2 * period;
  if (busy == waits_its_turn_) return;
  // A policy that an operator has chosen stays.
  const bool is_ours = sched_getscheduler(0) == (waits_its_turn_ ? SCHED_BATCH : SCHED_OTHER);
  waits_its_turn_ = busy && is_ours;
  if (!is_ours) return;
  const sched_param no_priority{};
  sched_setscheduler(0, busy ? SCHED_BATCH : SCHED_OTHER, &no_priority);
}

void take_main_threads_priority() {
  sched_param priority{};
  sched_getparam(getpid(), &priority);
  sched_setscheduler(0, sched_getscheduler(getpid()), &priority);
}

}  // namespace stockade::net
