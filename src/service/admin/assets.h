#pragma once

#include <optional>
#include <string_view>

namespace stockade::service {

// One of the dashboard's files, which are built into the program.
struct Asset {
  std::string_view content_type;
  std::string_view bytes;
};

std::optional<Asset> find_asset(std::string_view path);

}  // namespace stockade::service
