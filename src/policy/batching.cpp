#include "policy/batching.h"

#include <algorithm>
#include <utility>

namespace stockade::policy {
namespace {

constexpr size_t most_batch_growth = 16;
// Requests this cheap cost the backend mostly their share of the statement and the round trip. A route gets
// there only by being busy, or on an embedded database.
constexpr base::Duration cost_worth_gathering = 25us;
constexpr base::Duration shortest_wrap_pause = 1s;
constexpr base::Duration longest_wrap_pause = 5min;
// Differences this small are the scheduler's.
constexpr base::Duration timing_noise = 3ms;
// A pool of cold connections makes a round of slow batches, and that must not be enough to stop wrapping.
constexpr base::Duration tolerated_waste = 300ms;
constexpr base::Duration most_waste_a_batch = 15ms;

// Noise only ever adds to a cost, so this falls at once and rises by steps.
void note_best_lately(base::Duration& best, base::Duration took, size_t items) {
  const base::Duration each = std::max(took / static_cast<base::Duration::rep>(items), 1ns);
  best = best == 0ns ? each : std::min(each, 2 * best);
}

}  // namespace

Batching BatchSizer::batching() const {
  return {.size = size_, .gathers = size_ > 1 && cost_ < cost_worth_gathering};
}

void BatchSizer::observe(size_t items, base::Duration took, base::Duration target, size_t most) {
  note_best_lately(cost_, took, items);
  const auto fit =
      static_cast<size_t>(target * static_cast<base::Duration::rep>(items) / std::max(took, 1000ns));
  // Between the target and twice that, the size stays: one slow batch is as likely noise as cost.
  size_ =
      took > 2 * target ? std::min(size_, fit) : std::max(size_, std::min(fit, items * most_batch_growth));
  size_ = std::clamp<size_t>(size_, 1, most);
}

bool WrapChooser::should_wrap(base::Instant now) {
  if (pause_ > 0ns) {
    if (now < next_trial_) return false;
    next_trial_ = now + pause_;
    return trial_out_ = true;
  }
  // Now and then run a batch the other way, so that the comparison stays current.
  if (++wraps_since_measured_ < 64 || now - alone_measured_ < 2s) return true;
  wraps_since_measured_ = 0;
  return false;
}

void WrapChooser::observe_alone(size_t items, base::Duration took, base::Instant now) {
  const base::Duration each = took / static_cast<base::Duration::rep>(items);
  // Noise only ever adds, so believe a fall sooner than a rise.
  alone_ += alone_ == 0ns ? each : (each - alone_) / (each < alone_ ? 2 : 8);
  alone_measured_ = now;
  // It lost to a figure from a quieter time: under this load, the other way is no cheaper.
  if (pause_ > 0ns && items > 1 && each > wrapped_) pause_ = waste_ = 0ns;
  wraps_since_measured_ = 0;
}

void WrapChooser::observe_wrapped(size_t items, base::Duration took, base::Instant now) {
  // The rest of the batches that were out when wrapping lost.
  if (pause_ > 0ns && !std::exchange(trial_out_, false)) return;
  // A stall of the database hits all the batches that are out. Only one that began after it blames wrapping.
  const base::Duration alone = cost_alone(items);
  const bool stalled = took > 4 * alone + tolerated_waste;
  if (stalled && stalled_ && now - took < *stalled_) return;
  const bool stalled_again = stalled && std::exchange(stalled_, now).has_value();

  note_best_lately(wrapped_, took, items);
  const base::Duration excess = took - alone - timing_noise;
  waste_ = std::clamp(waste_ + std::min(excess, most_waste_a_batch), 0ns, tolerated_waste);
  if (excess <= 0ns) {
    pause_ = 0ns;
    stalled_.reset();
  } else if (pause_ > 0ns || waste_ == tolerated_waste || stalled_again) {
    pause_ = std::clamp(pause_ * 2, shortest_wrap_pause, longest_wrap_pause);
    next_trial_ = now + pause_;
  }
}

}  // namespace stockade::policy
