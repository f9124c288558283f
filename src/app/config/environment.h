#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade::app {

// Replaces ${NAME} and ${NAME:-default}. $${NAME} stands for ${NAME} itself. Every other dollar is left
// alone, as SQL is full of them.
base::Result<std::string> expand_environment(std::string_view text);

}  // namespace stockade::app
