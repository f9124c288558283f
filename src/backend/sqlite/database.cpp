#include "backend/sqlite/database.h"

#include <array>
#include <thread>

#include "backend/sql/reply.h"
#include "backend/sql/tokens.h"
#include "base/random.h"
#include "base/text.h"

namespace stockade::backend::sqlite {
namespace {

constexpr size_t most_kept_statements = 256;
constexpr int steps_between_deadline_checks = 2000;

struct Meaning {
  int code;
  const char* name;
  SqlFault fault;
  SqlVerdict verdict;
};

// Extended codes come before their primary ones.
constexpr auto meanings = [] {
  using enum SqlFault;
  using enum SqlVerdict;
  return std::to_array<Meaning>({
      {SQLITE_CONSTRAINT_UNIQUE, "SQLITE_CONSTRAINT_UNIQUE", own, conflict},
      {SQLITE_CONSTRAINT_PRIMARYKEY, "SQLITE_CONSTRAINT_PRIMARYKEY", own, conflict},
      {SQLITE_CONSTRAINT_ROWID, "SQLITE_CONSTRAINT_ROWID", own, conflict},
      {SQLITE_CONSTRAINT_FOREIGNKEY, "SQLITE_CONSTRAINT_FOREIGNKEY", own, conflict},
      {SQLITE_CONSTRAINT_NOTNULL, "SQLITE_CONSTRAINT_NOTNULL", own, broken_constraint},
      {SQLITE_CONSTRAINT_CHECK, "SQLITE_CONSTRAINT_CHECK", own, broken_constraint},
      {SQLITE_CONSTRAINT_TRIGGER, "SQLITE_CONSTRAINT_TRIGGER", own, rejected},
      {SQLITE_CONSTRAINT, "SQLITE_CONSTRAINT", own, broken_constraint},
      {SQLITE_MISMATCH, "SQLITE_MISMATCH", own, bad_value},
      {SQLITE_TOOBIG, "SQLITE_TOOBIG", own, bad_value},
      {SQLITE_ERROR, "SQLITE_ERROR", own, bad_value},
      {SQLITE_INTERRUPT, "SQLITE_INTERRUPT", transient, timed_out},
      {SQLITE_BUSY, "SQLITE_BUSY", transient, timed_out},
      {SQLITE_LOCKED, "SQLITE_LOCKED", transient, busy},
      {SQLITE_SCHEMA, "SQLITE_SCHEMA", transient, busy},
      {SQLITE_FULL, "SQLITE_FULL", outage, unavailable},
      {SQLITE_READONLY, "SQLITE_READONLY", outage, unavailable},
      {SQLITE_IOERR, "SQLITE_IOERR", outage, unavailable},
      {SQLITE_NOMEM, "SQLITE_NOMEM", outage, unavailable},
      {SQLITE_CANTOPEN, "SQLITE_CANTOPEN", outage, unavailable},
      {SQLITE_CORRUPT, "SQLITE_CORRUPT", outage, unavailable},
      {SQLITE_NOTADB, "SQLITE_NOTADB", setup, unavailable},
  });
}();

SqlError setup_error(std::string message) {
  return make_sql_error(SqlFault::setup, SqlVerdict::failed, "SQLITE_ERROR", std::move(message));
}

// A double keeps any 15 digits, and more if they are its own shortest form.
std::optional<double> exact_double(std::string_view text) {
  const auto number = base::parse_number<double>(text);
  if (!number) return std::nullopt;
  const auto digits = std::ranges::count_if(text.substr(0, text.find_first_of("eE")), base::is_digit);
  return digits <= 15 || fmt::format("{}", *number) == text ? number : std::nullopt;
}

// Text from a URL has no type. It is bound as a number only if SQLite would write that number just so, and
// then a TEXT column still finds it.
int bind_value(sqlite3_stmt* statement, int index, const SqlValue& value) {
  using enum SqlValue::Kind;
  const std::string& written = value.text;
  if (value.kind == null) return sqlite3_bind_null(statement, index);
  if (value.kind == blob)
    return sqlite3_bind_blob64(statement, index, written.data(), written.size(), SQLITE_STATIC);
  if (value.kind == boolean) return sqlite3_bind_int(statement, index, written == "true" ? 1 : 0);
  if (value.kind == number || value.kind == text) {
    if (const auto integer = base::parse_number<int64_t>(written)) {
      if (value.kind == number || std::to_string(*integer) == written) {
        return sqlite3_bind_int64(statement, index, *integer);
      }
    } else if (const auto real = exact_double(written)) {
      const bool plain = written.contains('.') && !written.contains('e');
      if (value.kind == number || (plain && fmt::format("{:.15g}", *real) == written)) {
        return sqlite3_bind_double(statement, index, *real);
      }
    }
  }
  return sqlite3_bind_text64(statement, index, written.data(), written.size(), SQLITE_STATIC, SQLITE_UTF8);
}

std::optional<size_t> dollar_number(sqlite3_stmt* statement, int index) {
  const char* name = sqlite3_bind_parameter_name(statement, index);
  return name != nullptr && *name == '$' ? base::parse_number<size_t>(name + 1) : std::nullopt;
}

// Parameters other than $1, $2... take values in the order that they are met. To SQLite, "$2::int" is one
// such.
SqlResult<> check_parameter_names(sqlite3_stmt* statement) {
  const int count = sqlite3_bind_parameter_count(statement);
  int numbered = 0;
  for (int index = 1; index <= count; ++index) {
    const char* name = sqlite3_bind_parameter_name(statement, index);
    if (name != nullptr && std::string_view(name).contains("::"))
      return std::unexpected(setup_error("SQLite has no :: casts; write cast($1 as integer)"));
    numbered += dollar_number(statement, index) ? 1 : 0;
  }
  if (numbered == 0 || numbered == count) return {};
  return std::unexpected(setup_error("the SQL mixes $1, $2... with parameters of another form"));
}

}  // namespace

std::string_view column_text(sqlite3_stmt* statement, int column) {
  const auto* bytes = static_cast<const char*>(sqlite3_column_type(statement, column) == SQLITE_BLOB
                                                   ? sqlite3_column_blob(statement, column)
                                                   : sqlite3_column_text(statement, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement, column))};
}

size_t value_index(sqlite3_stmt* statement, int index) {
  return dollar_number(statement, index).value_or(index) - 1;
}

SqlResult<std::unique_ptr<Database>> Database::open(const std::string& file,
                                                    const std::atomic<bool>& closing) {
  auto database = std::make_unique<Database>(closing);
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(
      file.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE, nullptr);
  database->handle_.reset(handle);
  if (code != SQLITE_OK) {
    auto failure = database->last_error(false);
    failure.error().message =
        fmt::format("cannot open {}: {}", file, base::describe_errno(sqlite3_system_errno(handle)));
    failure.error().outcome = Outcome::unreachable;
    return failure;
  }
  sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_FKEY, 1, nullptr);
  sqlite3_progress_handler(
      handle, steps_between_deadline_checks,
      [](void* self) { return static_cast<Database*>(self)->out_of_time() ? 1 : 0; }, database.get());
  sqlite3_busy_handler(
      handle,
      [](void* self, int attempts) {
        if (static_cast<Database*>(self)->out_of_time()) return 0;
        std::this_thread::sleep_for(
            base::thread_random().between(100us, 200us * std::min(attempts + 1, 100)));
        return 1;
      },
      database.get());
  return database;
}

SqlResult<Statement> Database::compile(std::string_view sql) {
  sqlite3_stmt* statement = nullptr;
  const char* tail = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &statement, &tail) !=
      SQLITE_OK) {
    return last_error(true);
  }
  Statement owned(statement);
  if (!owned) return std::unexpected(setup_error("the SQL is empty"));
  if (auto named = check_parameter_names(statement); !named) return std::unexpected(std::move(named.error()));
  // SQLite would silently ignore a second statement.
  for (const SqlToken& token : tokenize_sql({tail, sql.end()})) {
    if (token.text != ";") return std::unexpected(setup_error("the SQL holds several statements"));
  }
  return owned;
}

SqlResult<Database::CachedStatement*> Database::compile_once(const std::string& sql) {
  if (const auto found = statements_.find(sql); found != statements_.end()) return &found->second;
  auto statement = compile(sql);
  if (!statement) return std::unexpected(std::move(statement.error()));
  if (statements_.size() >= most_kept_statements) statements_.clear();
  return &statements_.emplace(sql, CachedStatement{std::move(*statement)}).first->second;
}

SqlResult<> Database::bind(sqlite3_stmt* statement, std::span<const SqlValue> values) {
  for (int index = 1; index <= sqlite3_bind_parameter_count(statement); ++index) {
    const size_t position = value_index(statement, index);
    if (position >= values.size())
      return std::unexpected(setup_error("the SQL has more parameters than values"));
    if (bind_value(statement, index, values[position]) != SQLITE_OK) return last_error(false);
  }
  return {};
}

SqlResult<uint64_t> Database::finish(sqlite3_stmt* statement, int64_t changes_before) {
  const int code = sqlite3_reset(statement);
  sqlite3_clear_bindings(statement);
  if (code == SQLITE_OK) {
    // sqlite3_changes alone would repeat an earlier statement's count after one that changes nothing.
    return sqlite3_total_changes64(handle_.get()) == changes_before ? 0 : sqlite3_changes64(handle_.get());
  }
  auto failure = last_error(false);
  if (code == SQLITE_ERROR) {
    // Either a value was at fault, as with malformed JSON, or the schema has changed under the statement.
    if (auto again = compile(sqlite3_sql(statement)); !again)
      return std::unexpected(std::move(again.error()));
  }
  return failure;
}

SqlResult<SqlRows> Database::query(const SqlStatement& statement) {
  if (!last_query_ || statement.sql != sqlite3_sql(last_query_.get())) {
    auto compiled = compile(statement.sql);
    if (!compiled) return std::unexpected(std::move(compiled.error()));
    last_query_ = std::move(*compiled);
  }
  sqlite3_stmt* handle = last_query_.get();
  SqlRows result;
  const auto changed = execute(handle, statement.values, [&] {
    auto& row = result.rows.emplace_back(sqlite3_column_count(handle));
    for (int column = 0; column < std::ssize(row); ++column) {
      if (sqlite3_column_type(handle, column) != SQLITE_NULL) row[column] = column_text(handle, column);
    }
    return true;
  });
  if (!changed) return std::unexpected(changed.error());
  result.changed = *changed;
  for (int column = 0; column < sqlite3_column_count(handle); ++column) {
    result.columns.emplace_back(sqlite3_column_name(handle, column));
  }
  return result;
}

SqlResult<> Database::command(const std::string& sql) {
  if (auto result = query({.sql = sql}); !result) return std::unexpected(std::move(result.error()));
  return {};
}

bool Database::moved() const {
  int moved = 0;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

std::unexpected<SqlError> Database::last_error(bool compiling) const {
  const int code = sqlite3_extended_errcode(handle_.get());
  std::string message = sqlite3_errmsg(handle_.get());
  if (!compiling || (code & 0xff) != SQLITE_ERROR) {
    for (const Meaning& meaning : meanings) {
      if (meaning.code != code && meaning.code != (code & 0xff)) continue;
      return std::unexpected(
          make_sql_error(meaning.fault, meaning.verdict, meaning.name, std::move(message)));
    }
  }
  return std::unexpected(setup_error(std::move(message)));
}

}  // namespace stockade::backend::sqlite
