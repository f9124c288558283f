#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "base/time.h"

namespace stockade::sim {

// A resource of a backend that operations compete for: its workers, its cores or a connection pool.
class ResourceModel {
 public:
  // What becomes of operations beyond `capacity`.
  enum class Excess { queued, time_shared, rejected };
  using Callback = std::function<void(bool was_served)>;

  explicit ResourceModel(size_t capacity = SIZE_MAX, Excess excess = Excess::queued)
      : capacity_(capacity), excess_(excess) {}

  void submit(base::Duration work, Callback done) {
    if (excess_ == Excess::rejected && running_.size() >= capacity_)
      return rejected_.push_back(std::move(done));
    queued_.emplace_back(work, std::move(done));
    peak_outstanding = std::max(peak_outstanding, running_.size() + queued_.size());
    start_queued();
  }

  void advance(base::Duration step) {
    const size_t sharers = std::max(running_.size(), capacity_);
    progress_ +=
        sharers == capacity_ ? step : step * static_cast<int64_t>(capacity_) / static_cast<int64_t>(sharers);
    for (const Callback& done : std::exchange(rejected_, {})) done(false);
    while (!running_.empty() && running_.begin()->first <= progress_) {
      const Callback done = std::move(running_.extract(running_.begin()).mapped());
      start_queued();
      done(true);
    }
  }

  size_t peak_outstanding = 0;

 private:
  void start_queued() {
    while (!queued_.empty() && (excess_ == Excess::time_shared || running_.size() < capacity_)) {
      running_.emplace(progress_ + queued_.front().first, std::move(queued_.front().second));
      queued_.pop_front();
    }
  }

  size_t capacity_;
  Excess excess_;
  base::Duration progress_{};  // The work that each running operation has received.
  std::multimap<base::Duration, Callback> running_;
  std::deque<std::pair<base::Duration, Callback>> queued_;
  std::vector<Callback> rejected_;
};

}  // namespace stockade::sim
