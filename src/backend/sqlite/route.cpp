#include "backend/sqlite/route.h"

#include "backend/background.h"
#include "backend/sql/integer.h"
#include "backend/sql/reply.h"
#include "backend/sqlite/integer_parameters.h"
#include "backend/sqlite/row_json.h"
#include "backend/sqlite/volatility.h"

namespace stockade::backend::sqlite {
namespace {

constexpr size_t largest_batch = 256;

}  // namespace

void Route::canonicalize(size_t index, SqlValue& value) const {
  const uint64_t integer_parameters = integer_parameters_.load(std::memory_order_relaxed);
  if (integer_parameters == not_inspected) return;
  if (index < 64 && (integer_parameters >> index & 1) != 0) {
    if (const auto integer = parse_sql_integer(value.text))
      value = {SqlValue::Kind::text, std::to_string(*integer)};
  }
  value.type_version = get_type_version(integer_parameters);
}

base::Result<std::string> Route::check() {
  auto database = pool_.lease();
  if (!database) return base::fail("{}", database.error().message);
  (*database)->set_deadline(base::now() + backend().timeout());
  const auto statement = (*database)->compile(settings().sql);
  if (!statement) return base::fail("{}", statement.error().message);
  if (const auto vetted = vet(statement->get()); !vetted) return base::fail("{}", vetted.error().message);
  if (!settings().read_only) return "a write";
  set_determinism(find_determinism(**database, settings().sql));
  return settings().batch ? "a read; waiting requests share a permit" : "a read";
}

SqlResult<> Route::vet(sqlite3_stmt* statement) const {
  const auto refuse = [](std::string message) {
    return std::unexpected(
        make_sql_error(SqlFault::setup, SqlVerdict::failed, "SQLITE_MISUSE", std::move(message)));
  };
  // SQLite counts BEGIN and ATTACH as read-only, but they have no columns.
  if (settings().read_only &&
      (sqlite3_stmt_readonly(statement) == 0 || sqlite3_column_count(statement) == 0)) {
    return refuse("a read route cannot change the database; give it a `method` such as POST");
  }
  const auto count = static_cast<size_t>(sqlite3_bind_parameter_count(statement));
  if (count == settings().params.size()) return {};
  return refuse(
      fmt::format("the SQL has {} parameters, but `params` names {}", count, settings().params.size()));
}

void Route::start(Permit permit, SqlCalls calls) {
  run_blocking(
      [this, self = shared_from_this(), permit = std::move(permit), calls = std::move(calls)]() mutable {
        const std::shared_lock running(running_);
        if (pool_.closing()) return;
        Answers answers;
        run(permit, calls, answers);
        permit.release();
        answers.send();
      });
}

void Route::run(Permit& permit, SqlCalls& calls, Answers& answers) {
  auto database = pool_.lease();
  if (!database) {
    permit.record(database.error().outcome);
    log_failure(database.error());
    for (auto& call : calls) answers.add(call, error_reply(database.error()));
    return;
  }
  const base::Duration allowed = calls.size() == 1 ? backend().timeout() : batch_patience();
  const base::Instant started = base::now();
  Outcome outcome = Outcome::ok;
  size_t tried = 0;
  for (base::Instant now = started; tried < calls.size() && now - started <= 2 * batch_target();
       now = base::now()) {
    auto& call = calls[tried++];
    backend().count_operations();
    (*database)->set_deadline(now + allowed);
    auto reply =
        settings().read_only ? execute(**database, *call) : run_write(*database, *call, now + allowed);
    if (reply) {
      answers.add(call, std::move(*reply));
    } else if (reply.error().outcome == Outcome::timeout && calls.size() > 1) {
      put_back({&call, 1}, Again::alone);
    } else {
      outcome = reply.error().outcome;
      const SqlError error = attribute_error(std::move(reply.error()), true);
      log_failure(error);
      answers.add(call, error_reply(error));
    }
  }
  observe_batch(tried, base::now() - started, batch_target(),
                backend().budget().status().rate_limited ? 1 : largest_batch);
  put_back(calls, Again::together);
  permit.record(outcome);
}

// In a transaction, so that a write whose reply is an error has changed nothing.
SqlResult<SqlReply> Route::run_write(Pool::Lease& database, const SqlCall& call, base::Instant deadline) {
  if (auto begun = database.begin_write(deadline); !begun) return std::unexpected(std::move(begun.error()));
  auto reply = execute(*database, call);
  if (!reply) return reply;
  if (auto done = database->command("commit"); !done) return std::unexpected(std::move(done.error()));
  return reply;
}

SqlResult<SqlReply> Route::execute(Database& database, const SqlCall& call) {
  const auto compiled = database.compile_once(settings().sql);
  if (!compiled) return std::unexpected(compiled.error());
  sqlite3_stmt* statement = (*compiled)->statement.get();
  if (auto vetted = vet(statement); !vetted) return std::unexpected(std::move(vetted.error()));
  ReplyBuilder builder(settings());
  bool too_large = false;
  const auto changed = database.execute(statement, call.values, [&] {
    std::string* row = builder.next_row();
    if (row == nullptr) return true;
    too_large = least_row_size(statement) > settings().max_result_bytes;
    if (!too_large) append_row(*row, statement);
    too_large = too_large || builder.too_large();
    return !too_large && (settings().returns == Returns::many || !settings().read_only);
  });
  if (!changed) return std::unexpected(changed.error());
  if (settings().read_only && has_obsolete_values(call, refresh_integer_parameters(database, **compiled)))
    return make_types_changed_reply();
  if (too_large) return std::unexpected(too_large_error(settings()));
  return std::move(builder).finish(sqlite3_column_count(statement) > 0, *changed);
}

// Call it after an execution: only that makes a connection notice a schema change, and recompile the
// statement.
uint64_t Route::refresh_integer_parameters(Database& database, Database::CachedStatement& cached) {
  const bool recompiled = sqlite3_stmt_status(cached.statement.get(), SQLITE_STMTSTATUS_REPREPARE, 1) > 0;
  if (recompiled || !cached.integer_parameters)
    cached.integer_parameters = find_integer_parameters(database, settings().sql);
  if (recompiled || get_determinism() == Determinism::unknown)
    set_determinism(find_determinism(database, settings().sql));
  const uint64_t integer_parameters = cached.integer_parameters.value_or(0);
  if (integer_parameters_.load(std::memory_order_relaxed) != integer_parameters)
    integer_parameters_ = integer_parameters;
  return integer_parameters;
}

}  // namespace stockade::backend::sqlite
