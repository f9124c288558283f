#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_set>

#include "backend/postgres/connect.h"
#include "net/loop.h"

namespace stockade::backend::postgres {

// A statement's text. One with an `id` is prepared once on each connection, unless a pooler is in between.
struct Sql {
  std::string text;
  uint64_t id = 0;
  std::vector<Oid> parameter_types;  // Empty to have the server work them out.
  // After five uses of one parse, the server may stop planning for the values. Not with an `id`.
  bool parsed_anew = false;

  // An id that the process has not used yet.
  static uint64_t new_id();
};

// What happens in one round trip.
struct Round {
  // `command` counts what was sent, from 0. A streamed command gives each row, then a result with none.
  std::move_only_function<void(size_t command, ResultHandle result)> on_result;
  // The deadline has passed, and the server is being asked to stop. Optional.
  std::move_only_function<void()> on_overdue;
  // Exactly once, when the server is done or has been given up on. An error's `statement` is the command that
  // failed; those after it did not run. This may start another round, or destroy the connection.
  std::move_only_function<void(std::optional<SqlError>)> on_end;
  // libpq gathers a whole row before it shows any of it. Past this much of one, the connection is given up.
  size_t most_row_bytes = SIZE_MAX;
};

// A libpq connection in pipeline mode. Made, used and destroyed on the background loop.
//
// A round is any number of commands and one Sync. Several Syncs in flight would let a pooler hand our server
// connection to somebody else in between.
class Connection {
 public:
  explicit Connection(Handle handle);

  // These queue a command of the next round. A null value is SQL's null.
  enum class Rows { whole, streamed };
  void send(const Sql& sql, std::span<const char* const> values = {}, Rows rows = Rows::whole);
  // Parses the statement, which takes its locks, and gives its parameters and columns.
  void send_describe(const Sql& sql);

  void run(base::Duration deadline, Round round);

  // What has been sent may commit a setting for the whole session. The next round outside a transaction
  // starts by undoing it. Behind a pooler, that round may be in another session, and nothing can be done.
  void distrust_settings() { settings_distrusted_ = direct_; }

  // Asks the server to stop this round, and gives up on it after a grace period.
  void cancel();
  // Ends the round now.
  void abort();

  // A cancel names only the connection, so one that was delayed would stop whatever ran next. After a
  // cancel, the connection is therefore never used again.
  bool reusable() const { return !broken_ && !cancel_deadline_; }
  // A session that has turned out to be read-only may stay so after the cause is mended, or be on a primary
  // that has been demoted. It is closed when it returns to its pool.
  void retire_if_read_only(const std::optional<SqlError>& error);
  bool retiring() const { return retiring_; }
  bool in_transaction() const { return PQtransactionStatus(handle_.get()) != PQTRANS_IDLE; }

  // A pooler makes up the process id that it gives its clients, and keeps no prepared statements for them.
  void learn_server_process(int process) { direct_ = process == PQbackendPID(handle_.get()); }

  // Between rounds. It may destroy the connection.
  std::function<void()> on_lost;
  std::function<void(std::string_view channel, std::string_view payload)> on_notify;

 private:
  struct Expected {
    size_t command;
    bool streamed = false;
    bool silent = false;  // A Parse or a command of our own, whose success tells the caller nothing.
    uint64_t prepares = 0;
  };

  void queue(const Sql& sql, std::span<const char* const> values, Expected result);
  void reset_settings();
  void expect(int sent, Expected expected);
  void start_next_command();
  void flush();
  void on_ready(unsigned events);
  // Returns whether a round awaits more. If none does, the connection may be gone.
  bool read(unsigned events);
  bool has_buffered_input() const;
  void bound_partial_row();
  void on_timer();
  // Returns whether the round has ended.
  bool take_results();
  void take(ResultHandle result);
  void deliver_notifications();
  void lose();
  void end();

  Handle handle_;
  // libpq closes its descriptor when the connection fails, and the number may be reused before we stop
  // watching.
  net::Descriptor socket_;
  net::Watcher watcher_;
  net::Timer timer_;
  bool direct_ = false;
  bool broken_ = false;
  bool retiring_ = false;
  bool settings_distrusted_ = false;
  std::unordered_set<uint64_t> prepared_;

  std::optional<Round> round_;
  size_t commands_ = 0;
  std::string unnamed_text_;  // What the unnamed statement holds, so that a repeat is not parsed again.
  std::deque<Expected> expected_;
  std::optional<SqlError> error_;
  std::optional<uint64_t> received_before_row_;  // From the socket, by the read that gave the last result.
  std::optional<base::Instant> cancel_deadline_;
};

}  // namespace stockade::backend::postgres
