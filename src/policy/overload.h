#pragma once

#include "base/time.h"

namespace stockade::policy {

// Tells a burst, which is served in order, from overload, under which new requests go first.
//
// A lane is overloaded while its backlog cannot be served within `max_wait`, or is halfway there and growing
// fast, and for a second after a waiter has expired or given up. A wrong answer only changes the order of
// service: nothing is refused early.
class OverloadDetector {
 public:
  // A request younger than this goes ahead of the backlog.
  static constexpr base::Duration fresh_age = 250ms;

  void on_unserved(base::Duration waited, base::Instant now) {
    if (waited > fresh_age) overloaded_until_ = now + 1s;
  }

  // `expected_wait` is the newest waiter's, and `waited` the oldest's.
  bool is_overloaded(base::Duration expected_wait, base::Duration waited, base::Duration max_wait,
                     base::Instant now) const {
    const bool is_surging = expected_wait > max_wait / 2 && expected_wait > 4 * waited;
    return expected_wait > max_wait || is_surging || now < overloaded_until_;
  }

 private:
  base::Instant overloaded_until_;
};

}  // namespace stockade::policy
