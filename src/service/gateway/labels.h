#pragma once

#include <string>
#include <string_view>

namespace stockade::gateway {

// What a purge finds a response by: its path, a question mark, and its query. Spellings that a backend may
// take for one path ("/Users/007", "/users/%37") get one label, because purging too much is harmless and too
// little is not.
std::string target_label(std::string_view target);

// What the label of every path that starts with `prefix` starts with.
std::string prefix_label(std::string_view prefix);

}  // namespace stockade::gateway
