#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/postgres/pool.h"

namespace stockade::backend::postgres {

// A pooled connection for a thread that may block, and is no loop. Destruction rolls back what is open.
class Session {
 public:
  static SqlResult<Session> open(std::shared_ptr<Pool> pool);
  Session(Session&& other) = default;
  ~Session();

  // One round. `queue` runs on the background loop, and sends commands whose rows are not streamed.
  SqlResult<std::vector<ResultHandle>> run(base::Duration timeout,
                                           const std::function<void(Connection&)>& queue);

  // Runs a query of our own, read-only.
  SqlResult<ResultHandle> ask(base::Duration timeout, const Sql& sql, std::span<const char* const> values);
  SqlResult<ResultHandle> describe(base::Duration timeout, const Sql& sql);

 private:
  Session(std::shared_ptr<Pool> pool, Connection* connection)
      : pool_(std::move(pool)), connection_(connection) {}

  std::shared_ptr<Pool> pool_;
  Connection* connection_;
};

inline std::string_view cell(const PGresult* result, int row, int column) {
  return {PQgetvalue(result, row, column), static_cast<size_t>(PQgetlength(result, row, column))};
}

uint64_t rows_changed(PGresult* result);

}  // namespace stockade::backend::postgres
