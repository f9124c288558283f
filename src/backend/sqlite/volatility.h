#pragma once

#include <string>

#include "backend/sql/route.h"
#include "backend/sqlite/database.h"

namespace stockade::backend::sqlite {

// Reads the compiled program, so it also finds a call inside a view. `unknown` if `sql` does not compile.
Determinism find_determinism(Database& database, const std::string& sql);

}  // namespace stockade::backend::sqlite
