#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "backend/values/sql_type.h"

namespace stockade::backend {

// The PostgreSQL query that describes some types and all that they are made of. $1 is format_oid_array() of
// them.
std::string_view get_type_query();
std::string format_oid_array(std::span<const uint32_t> oids);

// From the result of that query. `get_cell` returns empty text for a null.
SqlTypes build_types(int row_count, const std::function<std::string_view(int row, int column)>& get_cell);

// For a column of SQLite's that is declared with this type.
SqlType::Form get_sqlite_form(std::string_view declared_type);

}  // namespace stockade::backend
