#pragma once

#include <array>
#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/text.h"
#include "policy/fair_queue.h"
#include "policy/overload.h"
#include "policy/work_class.h"

namespace stockade::policy {

// The waiters of one class of work in one lane.
struct PathQueues {
  std::shared_ptr<WorkClass> work_class;
  std::array<FairQueue, 3> queues;  // By priority.
  size_t waiting_count = 0;         // Here or in the lane's shared queues.
};

// What the scheduler knows of one route or drain.
struct Lane {
  // Lanes of one route share a `work_class`.
  explicit Lane(std::shared_ptr<WorkClass> work_class = std::make_shared<WorkClass>())
      : shared{std::move(work_class)} {}

  // `shared`, if `shape` is empty or there is no room for another.
  PathQueues& find_path(std::string_view shape);

  PathQueues shared;
  Batching batching;
  size_t in_use = 0;
  size_t live_waiting_count = 0;
  base::Duration item_hold{};  // How long a permit is held for each request of a batch, smoothed.
  OverloadDetector overload;
  base::Instant last_served_arrival;  // The latest arrival among the live requests that have been served.

 private:
  std::list<PathQueues> paths_;  // Least recently used first.
  std::unordered_map<std::string_view, std::list<PathQueues>::iterator, base::TextHash> paths_by_shape_;
};

}  // namespace stockade::policy
