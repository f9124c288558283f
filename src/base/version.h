#pragma once

#include <string_view>

namespace stockade::base {

// "1.2.3". The build writes the definition.
std::string_view version();

}  // namespace stockade::base
