#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade::backend {

// Returns `text` as an interval that PostgreSQL reads as its producer meant it, under every IntervalStyle. It
// rewrites the formats of ISO 8601, Go, .NET and Python, and leaves PostgreSQL's own to the server.
base::Result<std::string> normalize_duration(std::string_view text);

}  // namespace stockade::backend
