#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stockade::drain {

using Profile = std::map<std::string, std::string, std::less<>>;

// The settings of one profile in the text of ~/.aws/config and ~/.aws/credentials. The second file wins. Keys
// are in lower case.
Profile read_profile(std::string_view name, std::string_view config, std::string_view credentials);

}  // namespace stockade::drain
