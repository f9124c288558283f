#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"
#include "base/time.h"

// Quantities as people write them, in files and on the command line. Errors show the form that is wanted,
// and do not repeat the text.
namespace stockade::app {

// "250ms", "1.5s", "1h30m", "14d".
base::Result<base::Duration> parse_duration(std::string_view text);

// "512B", "64KiB", "1.5GB".
base::Result<uint64_t> parse_bytes(std::string_view text);

// "50/s", "1000/m", "5/10s", as events a second.
base::Result<double> parse_rate(std::string_view text);

}  // namespace stockade::app
