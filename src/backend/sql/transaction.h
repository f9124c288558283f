#pragma once

#include <cstdint>
#include <expected>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/sql/error.h"
#include "backend/sql/value.h"

namespace stockade::backend {

// One command, with parameters written $1, $2... on both engines.
struct SqlStatement {
  std::string sql;
  std::vector<SqlValue> values;
};

struct SqlRows {
  std::vector<std::string> columns;
  std::vector<std::vector<std::optional<std::string>>> rows;  // As text; nothing for a null.
  uint64_t changed = 0;
};

template <class T = void>
using SqlResult = std::expected<T, SqlError>;

// A transaction on one pooled connection. Every call blocks, so use it from a thread that is no loop.
// Each call is bounded by the backend's timeout. Destruction rolls back what was not committed.
class SqlTransaction {
 public:
  virtual ~SqlTransaction() = default;

  // Runs the statements in order, in one round trip, and stops at the first failure. To go on after one,
  // run "rollback to savepoint ..." next.
  virtual SqlResult<std::vector<SqlRows>> run(std::span<const SqlStatement> statements) = 0;

  SqlResult<SqlRows> run_one(const SqlStatement& statement) {
    auto results = run({&statement, 1});
    if (!results) return std::unexpected(std::move(results.error()));
    return std::move(results->front());
  }

  // The type of each parameter, as the server works it out without running the statement: OIDs on
  // PostgreSQL, and zeros on SQLite.
  virtual SqlResult<std::vector<uint32_t>> describe(const std::string& sql) = 0;

  // A deferred constraint fails here. After an `outage` or a timeout, nobody knows whether it committed.
  virtual SqlResult<> commit() = 0;
};

}  // namespace stockade::backend
