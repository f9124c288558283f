#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade::base {

// The whole of a file, pipe or device, unless it holds more than `limit` bytes.
Result<std::string> read_file(const std::string& path, size_t limit);

// Makes or replaces a file.
Result<> write_file(const std::string& path, std::string_view bytes);

}  // namespace stockade::base
