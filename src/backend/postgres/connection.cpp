#include "backend/postgres/connection.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/ioctl.h>

#include <array>
#include <atomic>

#include "backend/background.h"
#include "backend/postgres/errors.h"
#include "backend/sql/reply.h"

namespace stockade::backend::postgres {
namespace {

constexpr size_t most_prepared_statements = 1024;
// libpq reads 16 KiB at a time. At one read a turn, a large result would crawl on a loop that is busy with
// clients; with no limit, it would hold them up.
constexpr size_t most_reads_a_turn = 32;
constexpr base::Duration cancel_grace = 5s;
// The server ignores a cancel that arrives between two statements.
constexpr base::Duration cancel_interval = 1s;

void send_cancel(PGconn* connection) {
  std::unique_ptr<PGcancel, void (*)(PGcancel*)> request(PQgetCancel(connection), PQfreeCancel);
  if (!request) return;
  run_blocking([request = std::move(request)] {
    std::array<char, 256> ignored{};
    PQcancel(request.get(), ignored.data(), ignored.size());
  });
}

// Zero on a Unix socket.
uint64_t bytes_received(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return info.tcpi_bytes_received;
}

bool has_unread_bytes(int socket) {
  int unread = 0;
  return ioctl(socket, FIONREAD, &unread) == 0 && unread > 0;
}

}  // namespace

uint64_t Sql::new_id() {
  static std::atomic<uint64_t> last_id = 0;
  return ++last_id;
}

Connection::Connection(Handle handle)
    : handle_(std::move(handle)),
      socket_(fcntl(PQsocket(handle_.get()), F_DUPFD_CLOEXEC, 0)),
      watcher_(background_loop(), socket_.get(), [this](unsigned events) { on_ready(events); }),
      timer_(background_loop(), [this] { on_timer(); }) {
  broken_ = !socket_ || PQsetnonblocking(handle_.get(), 1) != 0 || PQenterPipelineMode(handle_.get()) != 1;
  if (!broken_) watcher_.watch(net::Watcher::readable);
}

void Connection::send(const Sql& sql, std::span<const char* const> values, Rows rows) {
  if (settings_distrusted_ && commands_ == 0 && !in_transaction()) reset_settings();
  queue(sql, values, {.command = commands_++, .streamed = rows == Rows::streamed});
}

// In a transaction of its own, or a rollback of what follows would undo the reset.
void Connection::reset_settings() {
  static const auto commands = std::to_array<Sql>({{.text = "begin", .id = Sql::new_id()},
                                                   {.text = "reset all", .id = Sql::new_id()},
                                                   {.text = "reset role", .id = Sql::new_id()},
                                                   {.text = "commit", .id = Sql::new_id()}});
  for (const Sql& sql : commands) queue(sql, {}, {.command = 0, .silent = true});
  settings_distrusted_ = false;
}

void Connection::queue(const Sql& sql, std::span<const char* const> values, Expected result) {
  PGconn* connection = handle_.get();
  const auto count = static_cast<int>(values.size());
  const Oid* types = sql.parameter_types.empty() ? nullptr : sql.parameter_types.data();
  const bool known = prepared_.contains(sql.id);
  const bool unnamed = !known && (sql.id == 0 || !direct_ || prepared_.size() >= most_prepared_statements);
  if (unnamed && (std::exchange(unnamed_text_, sql.text) != sql.text || sql.parsed_anew)) {
    return expect(
        PQsendQueryParams(connection, sql.text.c_str(), count, types, values.data(), nullptr, nullptr, 0),
        result);
  }
  const std::string name = unnamed ? "" : "stockade_" + std::to_string(sql.id);
  if (!known && !unnamed) {
    prepared_.insert(sql.id);
    expect(PQsendPrepare(connection, name.c_str(), sql.text.c_str(), count, types),
           {.command = result.command, .silent = true, .prepares = sql.id});
  }
  expect(PQsendQueryPrepared(connection, name.c_str(), count, values.data(), nullptr, nullptr, 0), result);
}

void Connection::send_describe(const Sql& sql) {
  unnamed_text_.clear();
  const auto count = static_cast<int>(sql.parameter_types.size());
  expect(PQsendPrepare(handle_.get(), "", sql.text.c_str(), count, sql.parameter_types.data()),
         {.command = commands_, .silent = true});
  expect(PQsendDescribePrepared(handle_.get(), ""), {.command = commands_++});
}

void Connection::expect(int sent, Expected expected) {
  if (sent != 1) {
    broken_ = true;
    return;
  }
  expected_.push_back(expected);
  if (expected_.size() == 1) start_next_command();
}

void Connection::start_next_command() {
  if (!expected_.empty() && expected_.front().streamed) PQsetSingleRowMode(handle_.get());
}

void Connection::run(base::Duration deadline, Round round) {
  round_ = std::move(round);
  broken_ = broken_ || PQpipelineSync(handle_.get()) != 1;
  flush();
  // A failure is reported by the timer, so that no callback runs inside this call.
  timer_.start(broken_ ? 0ns : deadline);
}

void Connection::flush() {
  const int left = broken_ ? -1 : PQflush(handle_.get());
  broken_ = left < 0;
  watcher_.watch(broken_    ? 0
                 : left > 0 ? net::Watcher::readable | net::Watcher::writable
                            : net::Watcher::readable);
}

void Connection::on_ready(unsigned events) {
  for (size_t reads = 0; reads < most_reads_a_turn; ++reads)
    if (!read(events) || !has_unread_bytes(socket_.get())) return;
}

bool Connection::read(unsigned events) {
  bool alive = PQconsumeInput(handle_.get()) == 1;
  while (alive && has_buffered_input()) alive = PQconsumeInput(handle_.get()) == 1;
  // Writing may read as well, so it comes before the results are looked at.
  if (alive && (events & net::Watcher::writable) != 0) flush();
  const bool ended = round_ && take_results();
  deliver_notifications();
  broken_ = broken_ || !alive;
  if (!ended && round_ && !broken_) bound_partial_row();
  if (!ended && !broken_) return round_.has_value();
  ended ? end() : lose();
  return false;
}

void Connection::bound_partial_row() {
  const uint64_t received = bytes_received(socket_.get());
  if (!received_before_row_) received_before_row_ = received;
  if (received - *received_before_row_ <= round_->most_row_bytes) return;
  error_ = make_sql_error(SqlFault::setup, SqlVerdict::too_large, "",
                          fmt::format("a row is larger than {}", base::format_bytes(round_->most_row_bytes)));
  broken_ = true;
}

// libpq may take only part of a large TLS record, as some proxies send. The socket shows nothing of the rest.
bool Connection::has_buffered_input() const {
  const auto* tls = static_cast<const SSL*>(PQsslStruct(handle_.get(), "OpenSSL"));
  return tls != nullptr && SSL_pending(tls) > 0;
}

bool Connection::take_results() {
  bool after_null = false;
  while (!broken_ && PQisBusy(handle_.get()) == 0) {
    ResultHandle result(PQgetResult(handle_.get()));
    if (result) {
      received_before_row_.reset();
      if (PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC) return true;
      after_null = false;
      take(std::move(result));
      broken_ = broken_ || PQstatus(handle_.get()) != CONNECTION_OK;
    } else if (!expected_.empty()) {
      expected_.pop_front();
      start_next_command();
    } else if (std::exchange(after_null, true)) {
      break;
    }
  }
  return false;
}

void Connection::take(ResultHandle result) {
  // A deferred constraint fails at the Sync, after the last command.
  const Expected expected = expected_.empty() ? Expected{.command = commands_} : expected_.front();
  switch (PQresultStatus(result.get())) {
    case PGRES_SINGLE_TUPLE:
    case PGRES_TUPLES_OK:
    case PGRES_COMMAND_OK:
    case PGRES_EMPTY_QUERY:
      if (!expected.silent && round_->on_result) round_->on_result(expected.command, std::move(result));
      return;
    case PGRES_PIPELINE_ABORTED:
      break;
    case PGRES_FATAL_ERROR:
      if (error_) break;
      error_ = error_of(result.get());
      error_->statement = expected.command;
      broken_ = is_lost(*error_);
      break;
    default:
      error_ = make_sql_error(SqlFault::setup, SqlVerdict::failed, "0A000", "COPY cannot be used here");
      error_->statement = expected.command;
      broken_ = true;
  }
  prepared_.erase(expected.prepares);
}

void Connection::deliver_notifications() {
  while (PGnotify* notification = PQnotifies(handle_.get())) {
    if (on_notify) on_notify(notification->relname, notification->extra);
    PQfreemem(notification);
  }
}

void Connection::on_timer() {
  if (broken_) return lose();
  if (!cancel_deadline_) {
    cancel();
    if (round_->on_overdue) round_->on_overdue();
  } else if (base::now() < *cancel_deadline_) {
    send_cancel(handle_.get());
    timer_.start(cancel_interval);
  } else {
    error_ = timeout_error();
    lose();
  }
}

void Connection::cancel() {
  if (cancel_deadline_) return;
  cancel_deadline_ = base::now() + cancel_grace;
  send_cancel(handle_.get());
  timer_.start(cancel_interval);
}

void Connection::retire_if_read_only(const std::optional<SqlError>& error) {
  retiring_ = retiring_ || (error && error->code == read_only_transaction);
}

void Connection::abort() {
  if (round_) {
    send_cancel(handle_.get());
    error_ = lost_error("the connection was closed");
  }
  lose();
}

void Connection::lose() {
  broken_ = true;
  if (round_) {
    if (!error_) {
      error_ = lost_error(PQerrorMessage(handle_.get()));
      error_->statement = expected_.empty() ? commands_ : expected_.front().command;
    }
    return end();
  }
  watcher_.watch(0);
  if (const auto tell = on_lost) tell();
}

void Connection::end() {
  if (broken_) watcher_.watch(0);
  timer_.cancel();
  commands_ = 0;
  unnamed_text_.clear();
  expected_.clear();
  Round round = *std::exchange(round_, std::nullopt);
  round.on_end(std::exchange(error_, std::nullopt));
}

}  // namespace stockade::backend::postgres
