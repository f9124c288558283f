#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <unordered_map>

#include "backend/backend.h"
#include "backend/postgres/connection.h"

namespace stockade::backend::postgres {

// The connections to one database: never more than the budget's ceiling, opened as they are needed and a few
// at a time, and retired at a jittered age. Used on the background loop; `make` sees that it dies there too.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  using Callback = std::move_only_function<void(SqlResult<Connection*>)>;

  // From any thread.
  static std::shared_ptr<Pool> make(const BackendSettings& settings, std::shared_ptr<Budget> budget);

  // `done` may run inside this call. The connection is the caller's until it is released.
  void acquire(Callback done);
  // Rolls back what is open on it, or closes it if it is spent.
  void release(Connection* connection);

  // Ends the rounds under way, and fails all later requests.
  void close();
  bool closed() const { return closed_; }
  // Whether `close` has returned.
  bool silenced() const { return silenced_; }

  // The network's share of a statement's time: the least that any round has taken.
  void note_round_trip(base::Duration took) {
    round_trip_ = round_trip_ == 0ns ? took : std::min(round_trip_, took);
  }
  base::Duration round_trip() const { return round_trip_; }

  // From any thread.
  void report(base::MetricGroup& group) const;

 private:
  struct Member {
    std::unique_ptr<Connection> connection;
    base::Instant retires;
  };

  Pool(const BackendSettings& settings, std::shared_ptr<Budget> budget);

  size_t ceiling() const { return std::max<size_t>(budget_->status().ceiling, 1); }
  void grow();
  void open();
  void greet(Handle handle);
  void on_opened(Connection* connection);
  void on_open_failed(const SqlError& error);
  void lend_or_keep(Connection* connection);
  void drop(Connection* connection);
  void retire_idle();
  void hold_off(base::Duration least, base::Duration most);

  const std::string name_;
  const ConnectSettings connect_;
  const base::Duration lifetime_;
  const std::shared_ptr<Budget> budget_;

  std::unordered_map<const Connection*, Member> members_;
  std::vector<Connection*> idle_;  // The last is the warmest.
  std::deque<Callback> waiting_;
  size_t opening_ = 0;
  size_t greeting_ = 0;    // Of those, the ones that are already members.
  bool troubled_ = false;  // A connection has failed, and none has been opened since.
  bool down_ = false;
  bool closed_ = false;
  bool silenced_ = false;
  base::Duration round_trip_{};
  std::optional<net::Timer> hold_off_;
  std::optional<net::Timer> retirement_;

  std::atomic<size_t> open_count_ = 0;
  std::atomic<uint64_t> connects_ = 0;
  std::atomic<uint64_t> failed_connects_ = 0;
};

}  // namespace stockade::backend::postgres
