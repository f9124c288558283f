#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace stockade::backend {

// An integer as both engines read one: blanks around it, a sign and leading zeros are allowed.
inline std::optional<int64_t> parse_sql_integer(std::string_view text) {
  text = base::trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return base::parse_number<int64_t>(text);
}

}  // namespace stockade::backend
