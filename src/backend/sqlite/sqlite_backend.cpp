#include "backend/sqlite/sqlite_backend.h"

#include "backend/sql/reply.h"
#include "backend/sql/tokens.h"
#include "backend/sqlite/pool.h"
#include "backend/sqlite/route.h"

namespace stockade::backend {
namespace {

std::unexpected<SqlError> rolled_back() {
  return std::unexpected(make_sql_error(SqlFault::transient, SqlVerdict::busy, "SQLITE_ABORT",
                                        "an earlier failure rolled the transaction back"));
}

class SqliteTransaction final : public SqlTransaction {
 public:
  SqliteTransaction(std::shared_ptr<SqlBackend> backend, sqlite::Pool::Lease database, Permit& permit)
      : backend_(std::move(backend)), database_(std::move(database)), permit_(permit) {}

  SqlResult<> begin() { return recorded(database_.begin_write(base::now() + backend_->timeout())); }

  SqlResult<std::vector<SqlRows>> run(std::span<const SqlStatement> statements) override {
    database_->set_deadline(base::now() + backend_->timeout());
    std::vector<SqlRows> results;
    for (const SqlStatement& statement : statements) {
      // Some failures roll everything back, and what followed would then commit by itself.
      auto rows = database_->in_transaction() ? database_->query(statement) : rolled_back();
      if (!rows) {
        rows.error().statement = results.size();
        return std::unexpected(recorded(std::move(rows)).error());
      }
      results.push_back(std::move(*rows));
    }
    permit_.record(Outcome::ok, base::now() - started_);
    return results;
  }

  SqlResult<std::vector<uint32_t>> describe(const std::string& sql) override {
    const auto statement = database_->compile(sql);
    if (!statement) return std::unexpected(statement.error());
    return std::vector<uint32_t>(sqlite3_bind_parameter_count(statement->get()));
  }

  SqlResult<> commit() override {
    database_->set_deadline(base::now() + backend_->timeout());
    if (!database_->in_transaction()) return rolled_back();
    return recorded(database_->command("commit"));
  }

 private:
  template <class T>
  SqlResult<T> recorded(SqlResult<T> result) {
    permit_.record(result ? Outcome::ok : result.error().outcome, base::now() - started_);
    return result;
  }

  const std::shared_ptr<SqlBackend> backend_;
  sqlite::Pool::Lease database_;
  Permit& permit_;
  const base::Instant started_ = base::now();
};

class SqliteBackend final : public SqlBackend, public std::enable_shared_from_this<SqliteBackend> {
 public:
  SqliteBackend(const BackendSettings& settings, std::string file)
      : SqlBackend(settings), pool_(std::move(file)) {}

  base::Result<> check() override {
    auto database = pool_.lease();
    if (!database) return base::fail("{}", database.error().message);
    (*database)->set_deadline(base::now() + timeout());
    const auto read = (*database)->command("select count(*) from sqlite_schema");
    if (!read) return base::fail("{}", read.error().message);
    return {};
  }

  base::Result<std::shared_ptr<SqlRoute>> prepare(const SqlRouteSettings& settings) override {
    if (auto checked = check_statement_text(settings, false); !checked)
      return std::unexpected(checked.error());
    return std::make_shared<sqlite::Route>(shared_from_this(), settings, pool_, running_);
  }

  SqlResult<std::unique_ptr<SqlTransaction>> begin(Permit& permit) override {
    auto database = pool_.lease();
    if (!database) {
      permit.record(database.error().outcome);
      return std::unexpected(std::move(database.error()));
    }
    count_operations();
    auto transaction = std::make_unique<SqliteTransaction>(shared_from_this(), std::move(*database), permit);
    if (auto begun = transaction->begin(); !begun) return std::unexpected(std::move(begun.error()));
    return transaction;
  }

  base::Result<std::unique_ptr<Subscription>> subscribe(std::vector<std::string> /*channels*/,
                                                        NotifyHandlers /*handlers*/) override {
    return base::fail("backend '{}' is SQLite, which has no NOTIFY", name());
  }

  void close() override {
    SqlBackend::close();
    pool_.close();
    const std::lock_guard none_running(running_);
  }

 private:
  void report_details(base::MetricGroup& group) const override {
    group.gauge("connections", "Connections open now.", static_cast<double>(pool_.connections()));
  }

  sqlite::Pool pool_;
  std::shared_mutex running_;
};

}  // namespace

std::string_view sqlite_file(std::string_view url) {
  base::take_until(url, ':');
  return url.substr(url.starts_with("//") ? 2 : 0);
}

base::Result<std::shared_ptr<SqlBackend>> make_sqlite_backend(const BackendSettings& settings) {
  const std::string_view file = sqlite_file(settings.urls.front());
  if (file.empty() || file == ":memory:")
    return base::fail("a SQLite URL must name a file, as in sqlite:app.db");
  return std::make_shared<SqliteBackend>(settings, std::string(file));
}

}  // namespace stockade::backend
