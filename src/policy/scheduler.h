#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/random.h"
#include "policy/adaptive_limit.h"
#include "policy/circuit.h"
#include "policy/lane.h"
#include "policy/token_bucket.h"

namespace stockade::policy {

// Decides who gets a backend's permits, who waits and who is refused. Not thread-safe.
//
// Permits in use never exceed the ceiling, and AdaptiveLimit sets a working limit below it. Within a
// priority, each class of work has a FairQueue, and the next permit goes to the queue whose class and next
// client hold the fewest. So they share the backend's time, and not just its turns.
class Scheduler {
 public:
  explicit Scheduler(const BudgetSettings& settings);

  void configure(const BudgetSettings& settings);
  void set_share(std::optional<size_t> permits) { share_ = permits; }
  void set_rate_share(double fraction) { rate_share_ = fraction; }
  // How many routes and drains may ask for permits. With several, stalled work leaves room for the others.
  void set_route_count(size_t count) { route_count_ = count; }
  void close() { closed_ = true; }

  // Grants only if nobody is waiting.
  std::optional<Operation> try_grant(Lane& lane, const RequestClass& request_class, base::Instant now);

  // Links `waiting` into the lane, unless it is refused.
  std::optional<Refusal> enqueue(Lane& lane, Waiting& waiting, Priority priority, base::Instant now);
  // Links work that was granted, but not done. Its time waited so far still counts.
  std::optional<Refusal> put_back(Lane& lane, Waiting& waiting, base::Instant now);
  // For work whose clients have left.
  void withdraw(Waiting& waiting, base::Instant now);

  // Grants one permit if it can, and moves the waiters that share it, all of one lane, to `granted`.
  std::optional<Operation> grant_next(base::Instant now, std::vector<Waiting*>& granted);

  struct Refused {
    Waiting* waiting;
    Refusal refusal;
  };
  // Unlinks the waiters whose time is up. For as long as any wait, call it at `next_tick`, after granting
  // what can be granted.
  std::vector<Refused> tick(base::Instant now);
  base::Instant next_tick(base::Instant now);

  // The operation's response has begun, after its `latency`. The rest may take any time.
  void begin_response(const Operation& operation) { operation.running->head_latency = operation.latency; }
  // Tells the circuit of a probe's outcome before its permit comes back.
  void end_probe(Operation& operation, base::Instant now, base::Random& random);
  void end(Lane& lane, Operation operation, base::Instant now, base::Random& random);

  bool try_retry();

  // Slow work of one class that holds much of the ceiling, while requests wait for a permit.
  struct Saturation {
    std::string class_name;
    size_t permit_count = 0;
  };
  std::optional<Saturation> find_saturation(base::Instant now) const;

  size_t ceiling() const { return std::min(settings_.max_concurrency, share_.value_or(SIZE_MAX)); }
  size_t limit() const { return std::min(ceiling(), settings_.adaptive ? limit_.get() : SIZE_MAX); }
  // For operators and other nodes: without a probe's dip, and with the operations that are exempt from it.
  size_t get_reported_limit() const;
  size_t get_initial_limit() const { return std::min(ceiling(), limit_.get_initial()); }
  size_t in_use() const { return running_.size(); }
  size_t peak_in_use() const { return peak_in_use_; }
  size_t waiting() const { return waiting_; }
  // Those of them who are not merely gathering into a batch.
  size_t blocked() const { return waiting_ - std::min(waiting_, gathering_.waiters); }
  bool circuit_open() const { return circuit_.open(); }
  bool should_wait_for_recovery(base::Instant now) const {
    return !closed_ && circuit_.may_recover_within(settings_.max_wait, now);
  }
  bool is_unresponsive() const { return circuit_.open() || last_timeout_grant_ > last_response_; }
  bool rate_limited() const { return settings_.rate > 0; }

 private:
  // Those that the last grant_next() passed over so that their batches might grow.
  struct Gathering {
    size_t waiters = 0;
    base::Instant until = base::Instant::max();  // For the first of them.
  };

  Rate get_rate() const;
  std::optional<Refusal> find_common_refusal(Priority priority, base::Instant now) const;
  void admit(Lane& lane, Waiting& waiting, base::Instant now);
  void link(Waiting& waiting, PathQueues& path);
  void on_unlinked(Waiting& waiting);
  bool is_backend_ready(base::Instant now);
  size_t get_reserve(const WorkClass& work_class, base::Instant now) const;
  bool has_room_for(const WorkClass& work_class, base::Instant now) const;
  base::Instant get_fresh_since(const Waiting& oldest, base::Instant now) const;
  base::Instant get_gathering_deadline(FairQueue& queue) const;
  size_t get_batch_size(const Waiting& first) const;
  Waiting* choose_waiter(Priority priority, base::Instant now);
  Operation start(Lane& lane, PathQueues& path, const RequestClass& request_class, size_t items,
                  base::Instant now);
  std::optional<Refusal> find_expiry(const Waiting& oldest, base::Instant now) const;

  static constexpr double max_retry_tokens = 10;

  BudgetSettings settings_;
  std::optional<size_t> share_;
  double rate_share_ = 1;
  size_t route_count_ = 0;
  bool closed_ = false;
  RunningOperations running_;
  AdaptiveLimit limit_;
  Circuit circuit_;
  TokenBucket tokens_;
  double retry_tokens_ = max_retry_tokens;

  std::array<boost::intrusive::list<FairQueue>, 3> active_;  // By priority: the queues that hold waiters.
  uint64_t turn_ = 0;
  size_t peak_in_use_ = 0;
  size_t waiting_ = 0;
  Gathering gathering_;
  LastSeen<const WorkClass*> requests_;
  base::Instant last_response_;
  base::Instant last_timeout_grant_;
};

}  // namespace stockade::policy
