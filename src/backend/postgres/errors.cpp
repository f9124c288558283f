#include "backend/postgres/errors.h"

#include <algorithm>
#include <array>

#include "backend/sql/reply.h"

namespace stockade::backend::postgres {
namespace {

struct Meaning {
  std::string_view prefix;
  SqlFault fault;
  SqlVerdict verdict;
};

// The first that matches counts. The codes are those of appendix A of PostgreSQL's manual.
constexpr auto meanings = [] {
  using enum SqlFault;
  using enum SqlVerdict;
  return std::to_array<Meaning>({
      {"08P01", setup, failed},  // Protocol violation, such as too few values.
      {"08", outage, unavailable},
      {"0A", setup, failed},
      {"21", own, failed},       // A subquery returned several rows.
      {"2200H", setup, failed},  // A sequence has run out.
      {"22", own, bad_value},
      {"23502", own, broken_constraint},
      {"23514", own, broken_constraint},
      {"23", own, conflict},
      {"25006", outage, unavailable},  // Read-only, as after a failover.
      {"25", transient, busy},
      {"26", setup, failed},
      {"28", setup, unavailable},
      {"2D", setup, failed},
      {"2F", setup, failed},
      {"38", own, failed},
      {"39", own, failed},
      {"3", setup, failed},
      {"40", transient, busy},
      {"428C9", own, bad_value},  // A value for a generated column.
      {"42", setup, failed},
      {"44", own, broken_constraint},
      {"53", outage, unavailable},
      {"54", own, bad_value},  // Too large for an index, or nested too deeply.
      {"55P03", transient, busy},
      {"55006", transient, busy},
      {"55", setup, failed},
      {"57014", transient, timed_out},
      {"5", outage, unavailable},
      {"72", transient, busy},
      {"F0", outage, unavailable},
      {"HV", outage, unavailable},
      {"P0002", own, not_found},
      {"P0003", own, failed},
      {"P0004", own, failed},
      {"XX001", outage, unavailable},
      {"XX002", outage, unavailable},
      {"XX", transient, failed},
      {"", own, rejected},  // RAISE, with P0001 or a code of the function's own.
  });
}();

std::string_view field(const PGresult* result, int code) {
  const char* text = PQresultErrorField(result, code);
  return text != nullptr ? text : "";
}

std::string one_line(std::string_view message) {
  return std::string(base::trim(base::take_until(message, '\n')));
}

// A SQLSTATE says what went wrong, and not whether a value or the SQL was the cause. The server gives a
// position exactly when it is the SQL, be it the statement's or a function's. Messages are translated, but
// the names of the server's files and functions are not.
Meaning find_meaning(const PGresult* result, std::string_view code) {
  using enum SqlFault;
  using enum SqlVerdict;
  const std::string_view source = field(result, PG_DIAG_SOURCE_FUNCTION);
  const bool is_in_sql =
      !field(result, PG_DIAG_STATEMENT_POSITION).empty() || !field(result, PG_DIAG_INTERNAL_POSITION).empty();
  // PL/pgSQL finds some syntax errors only when it executes the statement.
  if (code == "42601" && !is_in_sql && field(result, PG_DIAG_SOURCE_FILE) != "pl_exec.c")
    return {code, own, bad_value};
  if (code == "42501" && source == "ExecWithCheckOptions") return {code, own, forbidden};
  if (code == "21000" && (source == "ExecOnConflictUpdate" || source == "ExecMergeMatched"))
    return {code, own, rejected};  // The rows to write repeat a key.
  if (code == "54000" && source == "GetNewTransactionId") return {code, outage, unavailable};  // Wraparound.
  Meaning meaning =
      *std::ranges::find_if(meanings, [&](const Meaning& each) { return code.starts_with(each.prefix); });
  if (is_in_sql && meaning.verdict == bad_value) meaning.verdict = failed;
  return meaning;
}

}  // namespace

SqlError error_of(const PGresult* result) {
  std::string_view code = field(result, PG_DIAG_SQLSTATE);
  if (code.empty()) return lost_error(PQresultErrorMessage(result));
  const std::string_view message = field(result, PG_DIAG_MESSAGE_PRIMARY);
  // The session is over, whatever the code says. PgBouncer's own errors name only a localised severity.
  const std::string_view severity = field(result, PG_DIAG_SEVERITY_NONLOCALIZED);
  if (severity != "ERROR" && (!severity.empty() || code == "08P01")) {
    SqlError error = lost_error(message);
    error.code = code;
    return error;
  }

  if (code == "0A000" && field(result, PG_DIAG_SOURCE_FUNCTION) == "RevalidateCachedQuery")
    code = stale_statement;
  const Meaning meaning = find_meaning(result, code);
  SqlError error = make_sql_error(meaning.fault, meaning.verdict, std::string(code), std::string(message));
  error.detail = field(result, PG_DIAG_MESSAGE_DETAIL);
  error.context = field(result, PG_DIAG_CONTEXT);
  error.schema = field(result, PG_DIAG_SCHEMA_NAME);
  error.table = field(result, PG_DIAG_TABLE_NAME);
  error.column = field(result, PG_DIAG_COLUMN_NAME);
  error.constraint = field(result, PG_DIAG_CONSTRAINT_NAME);
  if (code == "53200" || code == "53300") error.outcome = Outcome::overload;
  return error;
}

SqlError connect_error(std::string_view message) {
  const bool setup = message.contains("password") || message.contains("does not exist") ||
                     message.contains("pg_hba.conf") || message.contains("certificate");
  SqlError error = make_sql_error(setup ? SqlFault::setup : SqlFault::outage, SqlVerdict::unavailable,
                                  "08001", one_line(message));
  error.outcome = Outcome::unreachable;
  return error;
}

SqlError lost_error(std::string_view message) {
  SqlError error = make_sql_error(SqlFault::outage, SqlVerdict::unavailable, "08006", one_line(message));
  error.outcome = Outcome::unused;
  return error;
}

SqlError timeout_error() {
  return make_sql_error(SqlFault::transient, SqlVerdict::timed_out, "57014",
                        "the server did not answer in time");
}

}  // namespace stockade::backend::postgres
