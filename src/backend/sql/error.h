#pragma once

#include <string>
#include <string_view>

#include "policy/budget_terms.h"

namespace stockade::backend {

enum class SqlFault {
  own,        // The values are at fault: a broken constraint, a bad cast, a RAISE. The same ones fail again.
  transient,  // A deadlock, a serialisation failure, a busy lock, a timeout. Trying again may work.
  outage,     // The database is down, full, read-only or out of connections.
  setup,      // A missing table, column or grant; bad syntax; a wrong password.
};

struct SqlError {
  SqlFault fault = SqlFault::outage;
  // A SQLSTATE ("23505") or the name of a SQLite result code ("SQLITE_CONSTRAINT_UNIQUE").
  std::string code;
  // The server's words, for operators and dead letters and never for a client. It may quote values.
  std::string message;
  std::string detail;
  // PostgreSQL's optional fields. `context` is the call stack, and is set inside any trigger or function. The
  // others are identifiers, which are never translated.
  std::string context;
  std::string schema;
  std::string table;
  std::string column;
  std::string constraint;
  // Which of the statements given failed.
  size_t statement = 0;
  // What it shows about the backend: `timeout` tells a timeout from other transient faults.
  policy::Outcome outcome = policy::Outcome::ok;

  // What a client is told. `summary` is a literal.
  int status = 500;
  std::string_view summary;
};

}  // namespace stockade::backend
