#pragma once

#include <libpq-fe.h>

#include <string>

#include "backend/sql/error.h"

namespace stockade::backend::postgres {

// The server's error, classified by its SQLSTATE.
SqlError error_of(const PGresult* result);

// libpq gives no SQLSTATE for a failure to connect, only `message`.
SqlError connect_error(std::string_view message);

SqlError lost_error(std::string_view message);
SqlError timeout_error();

inline bool is_lost(const SqlError& error) { return error.outcome == policy::Outcome::unused; }

inline constexpr std::string_view read_only_transaction = "25006";
// Stands in for 0A000 when a prepared statement no longer fits the schema.
inline constexpr std::string_view stale_statement = "26000";

}  // namespace stockade::backend::postgres
