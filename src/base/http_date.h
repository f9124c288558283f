#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/time.h"

namespace stockade::base {

// "Sun, 06 Nov 1994 08:49:37 GMT"
std::string format_http_date(WallTime time);

// Any of the three forms in RFC 9110 section 5.6.7, and nothing looser.
std::optional<WallTime> parse_http_date(std::string_view text);

}  // namespace stockade::base
