#include "backend/sqlite/volatility.h"

#include <string_view>

namespace stockade::backend::sqlite {

// No extension is loaded, and these are the only built-in functions that differ between simultaneous calls.
Determinism find_determinism(Database& database, const std::string& sql) {
  constexpr int opcode_column = 1;
  constexpr int function_column = 5;
  const auto explained = database.compile("explain " + sql);
  if (!explained) return Determinism::unknown;
  sqlite3_stmt* statement = explained->get();
  int code = SQLITE_ROW;
  while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
    if (column_text(statement, opcode_column) != "Function") continue;
    const std::string_view function = column_text(statement, function_column);
    if (function.starts_with("random(") || function.starts_with("randomblob("))
      return Determinism::is_volatile;
  }
  return code == SQLITE_DONE ? Determinism::is_stable : Determinism::unknown;
}

}  // namespace stockade::backend::sqlite
