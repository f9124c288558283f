#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade::backend {

struct DateTime {
  // All three, or none. PostgreSQL's years exceed the range of std::chrono::year.
  std::optional<int> year, month, day;
  bool is_bc = false;

  bool has_time = false;
  int hour = 0, minute = 0, second = 0;
  std::string fraction;  // The digits after the decimal point.

  // At most one of these.
  std::optional<std::chrono::seconds> utc_offset;  // Positive east of Greenwich.
  std::string_view zone_name;                      // "Europe/Paris". A view of the parsed text.
};

// Parses ISO 8601, the mail and HTTP formats, and the default output of common languages' date types. It
// fails for any word that it does not know, and for text with more than one reading. An error's message
// continues a sentence whose subject is the value.
base::Result<DateTime> parse_datetime(std::string_view text);

}  // namespace stockade::backend
