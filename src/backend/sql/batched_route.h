#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "backend/sql/sql_backend.h"
#include "policy/batching.h"

namespace stockade::backend {

class BatchedRoute;

// One request to a SQL route.
class SqlCall final : public Waiter {
 public:
  SqlCall(std::shared_ptr<BatchedRoute> route, std::vector<SqlValue> values, net::Loop& loop,
          SqlRoute::Callback done)
      : values(std::move(values)), route_(std::move(route)), loop_(loop), done_(std::move(done)) {}

  void refuse(Refusal refusal) override;

  const std::vector<SqlValue>& get_bound_values() const {
    return converted_values.empty() ? values : converted_values;
  }

  std::vector<SqlValue> values;
  std::vector<SqlValue> converted_values;      // Empty unless one of `values` needs conversion.
  std::shared_ptr<std::atomic<bool>> started;  // May be null.
  bool waits_for_recovery = false;
  bool retried = false;

 private:
  friend class Answers;
  friend class BatchedRoute;

  void post(SqlReply reply);

  const std::shared_ptr<BatchedRoute> route_;
  net::Loop& loop_;
  SqlRoute::Callback done_;
};

using SqlCalls = std::vector<std::shared_ptr<SqlCall>>;

// Replies on their way to their callers, so that each loop is woken once for all of its own.
class Answers {
 public:
  // Takes the call, leaving null in its place.
  void add(std::shared_ptr<SqlCall>& call, SqlReply reply);
  void send();

 private:
  using Parcel = std::vector<std::pair<SqlRoute::Callback, SqlReply>>;
  std::vector<std::pair<net::Loop*, Parcel>> parcels_;
};

// What the engines' routes have in common: calls wait in the budget, and come out in batches whose size
// follows their cost. Thread-safe.
class BatchedRoute : public SqlRoute, public std::enable_shared_from_this<BatchedRoute> {
 public:
  BatchedRoute(std::shared_ptr<SqlBackend> backend, SqlRouteSettings settings);

  Ticket call(std::vector<SqlValue> values, Priority priority, net::Loop& loop, Callback done,
              SqlCallOptions options) final;

  Determinism get_determinism() const final { return determinism_; }

  const SqlRouteSettings& settings() const { return settings_; }
  SqlBackend& backend() const { return *backend_; }

  // How long a batch should take, and how long one request may hold up the others in it.
  base::Duration batch_target() const { return std::min<base::Duration>(20ms, backend_->timeout() / 20); }
  base::Duration batch_patience() const { return std::min<base::Duration>(1s, backend_->timeout() / 2); }

  void observe_batch(size_t items, base::Duration took, base::Duration target, size_t most);

  // Returns the calls that are not null to the budget: to be batched again, or to get a permit each.
  enum class Again { together, alone };
  void put_back(std::span<std::shared_ptr<SqlCall>> calls, Again again);

  // Whether any value of a read was canonicalized for other parameter types than those of `signature`.
  bool has_obsolete_values(const SqlCall& call, uint64_t signature) const;

  // An invalid value is the route's fault, and not the request's, if the statement received none of the
  // request's.
  SqlError attribute_error(SqlError error, bool was_executed) const;

  // Tells the operator of a failure that is not the request's own, at most once in a while.
  void log_failure(const SqlError& error);

 protected:
  // `signature` identifies how each parameter is canonicalized. The first signature has version 0, like a
  // value that arrived before any was known, so that the first response is cached under the key of later
  // requests.
  uint64_t get_type_version(uint64_t signature) const;

  void set_determinism(Determinism determinism) { determinism_ = determinism; }

  // The index of a value that is sure to be refused, so that it needs no permit.
  virtual std::optional<size_t> find_invalid(std::span<const SqlValue> values) const;

  // From any thread, with the budget's lock held: it may only post. Every call must be answered or put back
  // before the permit is returned.
  virtual void start(Permit permit, SqlCalls calls) = 0;

 private:
  static void on_grant(Permit permit, Waiters waiters);

  const std::shared_ptr<SqlBackend> backend_;
  const SqlRouteSettings settings_;
  const std::shared_ptr<Lane> lane_;
  const std::shared_ptr<Lane> solo_lane_;
  std::atomic<base::Instant> next_log_{};
  static constexpr uint64_t no_signature = UINT64_MAX;
  mutable std::atomic<uint64_t> first_signature_ = no_signature;
  std::atomic<Determinism> determinism_ = Determinism::unknown;

  std::mutex mutex_;
  policy::BatchSizer sizer_;  // Guarded by mutex_.
};

}  // namespace stockade::backend
