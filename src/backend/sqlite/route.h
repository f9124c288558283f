#pragma once

#include <shared_mutex>

#include "backend/sql/batched_route.h"
#include "backend/sqlite/pool.h"

namespace stockade::backend::sqlite {

// Runs each batch on a worker thread, one request after another on one connection.
class Route final : public BatchedRoute {
 public:
  // Both references are the backend's. A batch holds `running`, shared, for as long as it may post replies.
  Route(std::shared_ptr<SqlBackend> backend, SqlRouteSettings settings, Pool& pool,
        std::shared_mutex& running)
      : BatchedRoute(std::move(backend), std::move(settings)), pool_(pool), running_(running) {}

  void canonicalize(size_t index, SqlValue& value) const override;
  base::Result<std::string> check() override;

 private:
  void start(Permit permit, SqlCalls calls) override;
  void run(Permit& permit, SqlCalls& calls, Answers& answers);
  SqlResult<SqlReply> run_write(Pool::Lease& database, const SqlCall& call, base::Instant deadline);
  SqlResult<SqlReply> execute(Database& database, const SqlCall& call);
  uint64_t refresh_integer_parameters(Database& database, Database::CachedStatement& cached);
  SqlResult<> vet(sqlite3_stmt* statement) const;

  Pool& pool_;
  std::shared_mutex& running_;
  static constexpr uint64_t not_inspected = UINT64_MAX;
  std::atomic<uint64_t> integer_parameters_ = not_inspected;
};

}  // namespace stockade::backend::sqlite
