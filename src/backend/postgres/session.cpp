#include "backend/postgres/session.h"

#include <future>

#include "backend/background.h"
#include "backend/postgres/errors.h"
#include "backend/postgres/guard.h"
#include "base/text.h"

namespace stockade::backend::postgres {
namespace {

// Runs `start` on the background loop, and waits until it has kept the promise that it is given.
template <class T>
T await(auto start) {
  std::promise<T> promise;
  std::future<T> future = promise.get_future();
  background_loop().post([start, promise = std::move(promise)]() mutable { start(std::move(promise)); });
  return future.get();
}

SqlResult<ResultHandle> last_of(SqlResult<std::vector<ResultHandle>> results) {
  if (!results) return std::unexpected(std::move(results.error()));
  return std::move(results->back());
}

}  // namespace

SqlResult<Session> Session::open(std::shared_ptr<Pool> pool) {
  auto connection = await<SqlResult<Connection*>>([&](auto promise) {
    pool->acquire([promise = std::move(promise)](SqlResult<Connection*> acquired) mutable {
      promise.set_value(std::move(acquired));
    });
  });
  if (!connection) return std::unexpected(std::move(connection.error()));
  return Session(std::move(pool), *connection);
}

Session::~Session() {
  if (pool_)
    background_loop().post(
        [pool = std::move(pool_), connection = connection_] { pool->release(connection); });
}

SqlResult<std::vector<ResultHandle>> Session::run(base::Duration timeout,
                                                  const std::function<void(Connection&)>& queue) {
  std::vector<ResultHandle> results;
  auto error = await<std::optional<SqlError>>([&](auto promise) {
    if (!connection_->reusable()) return promise.set_value(lost_error("the connection was lost"));
    queue(*connection_);
    connection_->run(deadline_for(timeout, pool_->round_trip()),
                     {.on_result = [&](size_t, ResultHandle result) { results.push_back(std::move(result)); },
                      .on_end =
                          [this, promise = std::move(promise)](std::optional<SqlError> failure) mutable {
                            connection_->retire_if_read_only(failure);
                            promise.set_value(std::move(failure));
                          }});
  });
  if (error) return std::unexpected(std::move(*error));
  return results;
}

SqlResult<ResultHandle> Session::ask(base::Duration timeout, const Sql& sql,
                                     std::span<const char* const> values) {
  return last_of(run(timeout, [&](Connection& connection) {
    send_own_read_guard(connection, timeout, 2 * timeout);
    connection.send(sql, values);
  }));
}

SqlResult<ResultHandle> Session::describe(base::Duration timeout, const Sql& sql) {
  return last_of(run(timeout, [&](Connection& connection) {
    send_read_guard(connection, timeout);
    connection.send_describe(sql);
  }));
}

uint64_t rows_changed(PGresult* result) {
  return base::parse_number<uint64_t>(PQcmdTuples(result)).value_or(0);
}

}  // namespace stockade::backend::postgres
