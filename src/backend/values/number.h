#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade::backend {

// A JSON number as plain digits. "1.0" and "1e3" are integers, though PostgreSQL's parser for integers takes
// neither.
base::Result<std::string> normalize_integer(std::string_view number);

// An amount with the server's `decimal_point`. Its parser for money skips thousands separators wherever they
// stand, and so reads "12,50" as 1250.
base::Result<std::string> normalize_money(std::string_view text, char decimal_point);

}  // namespace stockade::backend
