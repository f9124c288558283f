#pragma once

#include <array>
#include <deque>

#include "policy/budget_terms.h"
#include "policy/request_class.h"
#include "policy/work_class.h"

namespace stockade::policy {

// The operations outstanding on a backend, and which of them load it. Not thread-safe.
//
// A backend that queues work delays whatever is sent after it. So an old operation that a newer one has
// overtaken at its usual speed is not in such a queue: it is a long poll, a lock wait or the tail of a
// distribution. It still counts towards the ceiling, but not towards the working limit. Its class keeps that
// `allowance` for a minute, because long polls that end together all come back at once. A download or a
// feed whose head came promptly needs no other operation to overtake it.
class RunningOperations {
 public:
  ~RunningOperations();

  RunningOperation& start(const std::shared_ptr<WorkClass>& work_class, const RequestClass& request_class,
                          base::Instant now);
  // `running` is invalid afterwards.
  void end(RunningOperation& running, const Operation& operation, base::Instant now);

  // Call it while work waits for a permit.
  void mark_streams(base::Instant now);

  size_t size() const { return by_age_.size(); }
  // Those that count towards the working limit.
  size_t count_limited() const { return size() - exempt_count_; }
  // The mean of the counts for its address and for its agent. Rarely, it includes another client's.
  size_t count_for_client(const RequestClass& request_class) const {
    return (by_address_[request_class.address % bucket_count] +
            by_client_[request_class.get_client() % bucket_count] + 1) /
           2;
  }
  size_t count_started_before(base::Instant time) const;

  // The class that holds the most operations which started before `time`, and how many.
  std::pair<const WorkClass*, size_t> find_largest_class(base::Instant time) const;

 private:
  void update_class(WorkClass& work_class, const auto& change);
  void try_mark_overtaken(RunningOperation& running, base::Instant now);
  void mark_overtaken(const RunningOperation& overtaker, base::Duration latency, base::Instant now);

  static constexpr size_t bucket_count = 1021;

  std::array<uint32_t, bucket_count> by_address_{};
  std::array<uint32_t, bucket_count> by_client_{};
  std::deque<RunningOperation> storage_;
  boost::intrusive::list<RunningOperation> unused_;
  boost::intrusive::list<RunningOperation> by_age_;
  size_t exempt_count_ = 0;
  double queueing_ = 0;  // As in WorkClass, over all classes.
  base::Instant next_scan_;
  base::Instant next_stream_scan_;
};

}  // namespace stockade::policy
