#pragma once

#include <atomic>
#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/metrics.h"
#include "net/loop.h"
#include "policy/budget_terms.h"
#include "policy/lane.h"

namespace stockade::backend {

using policy::BudgetSettings;
using policy::Outcome;
using policy::Priority;
using policy::Refusal;
using policy::RequestClass;

class Budget;
class Lane;

// The right to have one operation outstanding on a backend. It returns itself when destroyed, on any thread.
class Permit {
 public:
  Permit() = default;
  Permit(Permit&&) noexcept = default;
  Permit& operator=(Permit&& other) noexcept;
  ~Permit() { release(); }

  // Says how the operation went; the last word counts. `latency` is the time to the backend's first answer,
  // which a long download does not lengthen. Without it, the time since the grant is taken.
  void record(Outcome outcome, std::optional<base::Duration> latency = std::nullopt);

  // After record(), for a response whose body follows.
  void begin_response();

  // Returns the permit now. It runs nobody's callback inside this call.
  void release();

  // In a cluster: whether the operation must end now, because other nodes are about to be lent its permit.
  bool is_recalled() const;

  explicit operator bool() const { return lane_ != nullptr; }

 private:
  friend class Budget;

  std::shared_ptr<Lane> lane_;
  policy::Operation operation_;
};

using Grant = std::expected<Permit, Refusal>;

// Work that waits in a lane. Only the owners of batch lanes derive from this.
class Waiter : public policy::Waiting {
 public:
  virtual ~Waiter() = default;

  // From any thread, with the budget's lock held: it may only post.
  virtual void refuse(Refusal refusal) = 0;

 private:
  friend class Budget;
  friend class Lane;
  friend class Ticket;

  std::shared_ptr<Lane> lane_;    // The first that it waited in.
  std::shared_ptr<Waiter> self_;  // Set while it is queued.
};

using Waiters = std::vector<std::shared_ptr<Waiter>>;

// A handle on work that may be waiting for a permit. Destroying it changes nothing.
class Ticket {
 public:
  Ticket() = default;
  explicit Ticket(const std::shared_ptr<Waiter>& waiter) : waiter_(waiter) {}

  // From any thread. True if the work was still waiting: its callback then gets Refusal::withdrawn, on its
  // loop and never inside this call. False if it has started or ended.
  bool withdraw() const;

 private:
  std::weak_ptr<Waiter> waiter_;
};

// One route's or drain's way into a budget. Thread-safe. A lane keeps its budget alive, and its permits and
// waiters keep it alive.
class Lane : private policy::Lane, public std::enable_shared_from_this<Lane> {
 public:
  using Callback = std::move_only_function<void(Grant)>;
  // From any thread, with the budget's lock held: it may only post, and must not destroy the permit.
  using BatchCallback = std::move_only_function<void(Permit, Waiters)>;

  Lane(std::shared_ptr<Budget> budget, BatchCallback on_batch, std::shared_ptr<policy::WorkClass> work_class);

  // A second queue for the same route, with a batch size of its own. The two hold one share of the permits.
  std::shared_ptr<Lane> make_sibling(BatchCallback on_batch);

  // A permit, if one is free and nobody is waiting for it. It allocates nothing.
  std::optional<Permit> try_acquire(const RequestClass& request_class = {});

  // Calls `done` exactly once: inside this call if the answer is known at once, and otherwise on `loop`.
  Ticket acquire(Priority priority, net::Loop& loop, Callback done, RequestClass request_class = {});

  // For a lane with a BatchCallback, from `loop`. What is submitted in one turn of the loop, and whatever
  // else is waiting by the time that a permit is free, shares that permit, up to the batch size.
  void submit(const std::shared_ptr<Waiter>& waiter, Priority priority, net::Loop& loop);
  // From any thread: puts work that a batch did not get to at the head of this lane.
  void put_back(const Waiters& waiters);
  void set_batching(policy::Batching wanted);

 private:
  friend class Budget;
  friend class Permit;
  friend class Ticket;

  const std::shared_ptr<Budget> budget_;
  BatchCallback on_batch_;
  std::shared_ptr<void> registration_;  // Counted by the budget, if the lane has a name.
  bool dispatch_due_ = false;           // Guarded by the budget's lock, as is the base class.
};

// Bounds the operations outstanding on one backend. policy/scheduler.h makes the decisions; this adds the
// lock, the clock and the callbacks. Thread-safe. Make it with std::make_shared.
class Budget : public std::enable_shared_from_this<Budget> {
 public:
  // `name` is the backend's, for the log.
  explicit Budget(const BudgetSettings& settings, std::string name = {});
  ~Budget();

  // `name` is for the log and health, as in "GET /users/{id}". A lane without one is for occasional work, and
  // no permit is kept free for it.
  std::shared_ptr<Lane> make_lane(Lane::BatchCallback on_batch = nullptr, std::string name = {});

  // Whether a failed operation may be tried again: retries are held to a fifth of all operations. The retry
  // still needs a permit.
  bool try_retry();

  void configure(const BudgetSettings& settings);

  // A node's part of `max_concurrency`. The budget minds the times itself, so they hold however late the next
  // renewal is.
  struct Share {
    size_t floor = 0;
    size_t borrowed = 0;
    base::Instant lapses_at;    // From then on, only the floor is granted.
    base::Instant recalled_at;  // From then on, permits that are still out beyond it are recalled.
  };
  void set_share(const Share& share);
  bool is_shared() const;

  // A node's fraction of `rate` and `burst`.
  void set_rate_share(double fraction);

  // Whether the backend is down, or its latest operations have timed out with no response since.
  bool is_unresponsive() const;

  // Whether a live request that found no connection should wait for another permit: see policy::Circuit.
  bool should_wait_for_recovery() const;

  // Refuses all work that waits now or comes later.
  void close();

  struct Status {
    size_t ceiling = 0;
    size_t limit = 0;  // With the operations that are exempt from it, so it compares with `in_use`.
    size_t in_use = 0;
    size_t peak_in_use = 0;
    size_t waiting = 0;  // For want of a permit or a token.
    bool circuit_open = false;
    bool rate_limited = false;
  };
  Status status() const;

  void report(base::MetricGroup& group) const;

 private:
  friend class Lane;
  friend class Permit;
  friend class Ticket;
  struct State;

  // These need the lock.
  Permit make_permit(Lane& lane, const policy::Operation& operation);
  std::optional<Refusal> enqueue(Lane& lane, const std::shared_ptr<Waiter>& waiter, Priority priority);
  void refuse(policy::Waiting& waiting, Refusal refusal, Waiters& released);
  void dispatch(base::Instant now, Waiters& released);
  void schedule_tick(base::Instant now);

  // Takes the lock, runs `change`, then grants and refuses whatever has become due.
  void update(const auto& change);
  void tick(base::Instant due);

  std::unique_ptr<State> state_;
};

}  // namespace stockade::backend
