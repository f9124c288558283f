#pragma once

#include <sqlite3.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "backend/sql/transaction.h"
#include "base/time.h"

namespace stockade::backend::sqlite {

struct Finalize {
  void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
};
using Statement = std::unique_ptr<sqlite3_stmt, Finalize>;

// One connection. Every call may block. One thread uses it at a time.
class Database {
 public:
  // The file must exist. Whatever is running gives up once `closing` is set.
  static SqlResult<std::unique_ptr<Database>> open(const std::string& file, const std::atomic<bool>& closing);
  explicit Database(const std::atomic<bool>& closing) : closing_(closing) {}

  // Statements and waits for a lock give up at `deadline`.
  void set_deadline(base::Instant deadline) { deadline_ = deadline; }

  SqlResult<Statement> compile(std::string_view sql);
  // The same, but kept for the next time.
  struct CachedStatement {
    Statement statement;
    // See integer_parameters.h. It describes this connection's compilation, as each has its own copy of the
    // schema.
    std::optional<uint64_t> integer_parameters;
  };
  SqlResult<CachedStatement*> compile_once(const std::string& sql);

  // Binds `values`, and calls `on_row` for each row until it returns false. Gives the number of rows changed.
  SqlResult<uint64_t> execute(sqlite3_stmt* statement, std::span<const SqlValue> values, auto on_row) {
    if (auto bound = bind(statement, values); !bound) return std::unexpected(std::move(bound.error()));
    const int64_t changes_before = sqlite3_total_changes64(handle_.get());
    int code = sqlite3_step(statement);
    while (code == SQLITE_ROW && on_row()) code = sqlite3_step(statement);
    return finish(statement, changes_before);
  }

  SqlResult<SqlRows> query(const SqlStatement& statement);
  SqlResult<> command(const std::string& sql);

  bool in_transaction() const { return sqlite3_get_autocommit(handle_.get()) == 0; }
  // Whether the file that was opened has since been deleted or replaced.
  bool moved() const;

 private:
  bool out_of_time() const { return closing_ || base::now() >= deadline_; }
  SqlResult<> bind(sqlite3_stmt* statement, std::span<const SqlValue> values);
  SqlResult<uint64_t> finish(sqlite3_stmt* statement, int64_t changes_before);
  std::unexpected<SqlError> last_error(bool compiling) const;

  const std::atomic<bool>& closing_;
  base::Instant deadline_ = base::Instant::max();
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close_v2};
  std::map<std::string, CachedStatement, std::less<>> statements_;
  Statement last_query_;  // Drains repeat one statement many times.
};

std::string_view column_text(sqlite3_stmt* statement, int column);

// Which of a call's values SQLite's parameter `index` stands for, from 0. SQLite numbers "$2" and "$1" in the
// order that it meets them.
size_t value_index(sqlite3_stmt* statement, int index);

}  // namespace stockade::backend::sqlite
