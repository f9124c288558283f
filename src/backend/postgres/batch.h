#pragma once

#include <memory>
#include <optional>

#include "backend/postgres/json_rows.h"
#include "backend/postgres/route.h"
#include "backend/sql/reply.h"

namespace stockade::backend::postgres {

// The calls that share one permit, on their way through one connection. On the background loop.
//
// Each gets what it would have got alone. They are first tried as one wrapped statement, if that is safe and
// has been cheaper. If not, or if that fails, they are pipelined, each in a transaction of its own, which
// finds whose error it was. One that keeps the others waiting is put back, to get a permit to itself.
class Batch : public std::enable_shared_from_this<Batch> {
 public:
  Batch(std::shared_ptr<Route> route, Permit permit, SqlCalls calls);

  bool is_one_valid_call(const Plan& plan) const;

  void run(std::shared_ptr<const Plan> plan);
  // Ends every call that is still open with `error`, or with another try if that may help.
  void fail(const SqlError& error);

 private:
  using Next = void (Batch::*)(const std::optional<SqlError>& error);

  void refuse_invalid_values();
  bool needs_own_plan(const SqlCall& call) const;
  void choose();

  void send_wrapped();
  void after_wrapped(const std::optional<SqlError>& error);
  void send_lock_wait();
  void after_lock_wait(const std::optional<SqlError>& error);
  void send_each();
  void after_each(const std::optional<SqlError>& error);

  void send_closing_clock();
  void start_round(size_t calls, base::Duration timeout, Next next);
  bool is_query(size_t command) const;
  void on_result(size_t command, PGresult* result);
  void take_row(const PGresult* result, int row);
  void on_overdue();
  base::Duration round_cost(bool finished) const;
  void observe_size(size_t items, base::Duration took);

  void answer_completed();
  bool retry_may_help(const SqlError& error);
  void fail_calls(std::span<std::shared_ptr<SqlCall>> calls, SqlError error);
  void put_back_and_finish(BatchedRoute::Again again);
  void finish();

  const std::shared_ptr<Route> route_;
  Pool& pool_;
  Permit permit_;
  SqlCalls calls_;  // Those still open. During a round, the first `replies_.size()` are in it.
  const bool shared_;
  Answers answers_;
  std::shared_ptr<const Plan> plan_;
  Connection* connection_ = nullptr;
  base::Instant started_ = base::now();
  Outcome outcome_ = Outcome::unused;
  bool waited_for_locks_ = false;

  // The round under way.
  enum class Shape { wrapped, lock_wait, bare, transactions };
  Shape shape_ = Shape::bare;
  base::Instant round_started_;
  size_t first_command_ = 0;
  bool clocked_ = false;  // Whether it ends by reading the server's clock.
  std::vector<std::chrono::microseconds> clock_readings_;
  std::optional<RowWriter> writer_;
  std::vector<ReplyBuilder> replies_;
  size_t completed_ = 0;
  size_t bytes_ = 0;
  bool has_columns_ = true;
  uint64_t changed_ = 0;
  std::optional<SqlError> abandoned_;  // Why we have stopped reading it.
};

}  // namespace stockade::backend::postgres
