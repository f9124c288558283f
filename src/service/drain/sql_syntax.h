#pragma once

// What a drain reads from the text of SQL.

#include <set>
#include <string>
#include <string_view>

namespace stockade::drain {

struct InsertTargets {
  std::set<std::string> names;
  std::set<size_t> positions;  // From 0, if the statement lists no columns.
};

// For `insert into t [(columns)] values (...)`: the columns whose expressions hold a parameter. Empty for any
// other statement.
InsertTargets find_parameter_targets(std::string_view sql);

// The identifiers inside the CHECK clauses of a CREATE TABLE statement, in lower case.
std::set<std::string> find_checked_names(std::string_view create_table);

std::string unquote_identifier(std::string_view quoted);

}  // namespace stockade::drain
