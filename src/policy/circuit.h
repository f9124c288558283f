#pragma once

#include <algorithm>

#include "base/random.h"
#include "base/time.h"
#include "policy/budget_terms.h"

namespace stockade::policy {

// Stops asking a backend that is down. It opens when connections fail several times in a row, and for nothing
// else: errors and timeouts may be one route's own. While it is open, one real operation at a time goes
// through as a probe, after a jittered pause that doubles. Not thread-safe.
class Circuit {
 public:
  bool open() const { return open_; }

  bool may_start(base::Instant now) const { return !open_ || (!probing_ && now >= next_probe_); }

  // Work may wait for a probe that has only just left, so that a recovery refuses nobody.
  bool refuses(base::Instant now) const {
    return open_ && (probing_ ? now - probe_started_ > probe_grace_period : now < next_probe_);
  }

  // Whether this may be a restart that is worth waiting for: the backend has been reached before, and has
  // been down for less than `max_outage`, if at all.
  bool may_recover_within(base::Duration max_outage, base::Instant now) const {
    return was_reached_ && (failures_ == 0 || now - first_failure_ < max_outage);
  }

  // Returns whether the operation is the probe.
  bool on_start(base::Instant now) {
    if (!open_) return false;
    probe_started_ = now;
    return probing_ = true;
  }

  void on_end(Outcome outcome, bool probe, base::Instant now, base::Random& random) {
    if (probe) probing_ = false;
    // What started before the circuit opened says nothing about the backend as it is now.
    if (outcome == Outcome::unused || (open_ && !probe)) return;
    if (outcome != Outcome::unreachable) {
      was_reached_ = true;
      return close();
    }
    if (failures_ == 0) first_failure_ = now;
    if (++failures_ >= failures_to_open) {
      open_ = true;
      pause_ = std::clamp(pause_ * 2, shortest_pause, longest_pause);
      next_probe_ = now + random.between(pause_ / 2, pause_);
    }
  }

  // A probe that is still out stays the only one, should the circuit open again.
  void close() {
    open_ = false;
    failures_ = 0;
    pause_ = {};
  }

 private:
  static constexpr uint64_t failures_to_open = 5;
  static constexpr base::Duration shortest_pause = 200ms;
  static constexpr base::Duration longest_pause = 2s;
  static constexpr base::Duration probe_grace_period = 250ms;

  bool open_ = false;
  bool probing_ = false;
  bool was_reached_ = false;
  uint64_t failures_ = 0;
  base::Instant first_failure_;
  base::Duration pause_{};
  base::Instant next_probe_;
  base::Instant probe_started_;
};

}  // namespace stockade::policy
