#pragma once

#include <atomic>
#include <cstddef>

#include "base/time.h"

namespace stockade::net {

// When no core is free, Linux lets a thread that wakes interrupt one that is running. That keeps a quiet
// server prompt. The loops of a busy one would interrupt each other, and the clients and databases on their
// machine, for each request. So they wait for their turn instead, and then find many. Their share of the CPU
// is the same. Made and used on its loop's thread.
class WakePriority {
 public:
  static constexpr base::Duration period = 20ms;
  static constexpr double busy_events_a_second = 10'000;

  // All loops share `last_busy`, as one that serves the others in batches has few events of its own.
  WakePriority(std::atomic<base::Instant>& last_busy, base::Instant now);

  void count_event() { ++events_; }
  void review(base::Instant now);

 private:
  std::atomic<base::Instant>& last_busy_;
  bool waits_its_turn_ = false;
  size_t events_ = 0;
  base::Instant counted_since_;
};

// For a thread that a loop may have started, and that would otherwise keep the loop's policy of that moment.
void take_main_threads_priority();

}  // namespace stockade::net
