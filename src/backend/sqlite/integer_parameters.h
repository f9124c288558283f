#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "backend/sqlite/database.h"

namespace stockade::backend::sqlite {

// SQLite's parameters have no types, but its bytecode shows which are used only to look up a rowid or a
// numeric index, where "007" finds what 7 does. Bit n stands for value n. When in doubt, a bit is clear.
// Nothing if the bytecode could not be read.
std::optional<uint64_t> find_integer_parameters(Database& database, const std::string& sql);

}  // namespace stockade::backend::sqlite
