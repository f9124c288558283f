#pragma once

#include <string>
#include <string_view>

#include "backend/values/sql_type.h"
#include "base/error.h"

namespace stockade::backend {

// PostgreSQL reads "01/02/2024" and "IST" by its settings, and drops whatever part of a value its type cannot
// hold. This returns `text` in a format that means the same under every setting, or says what would be
// guessed or lost. `form` is date, time, timetz, timestamp or timestamptz.
base::Result<std::string> normalize_datetime(std::string_view text, SqlType::Form form);

}  // namespace stockade::backend
