#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "service/gateway/path_pattern.h"
#include "service/gateway/purge.h"

namespace stockade::gateway {

// Coalesces one channel's NOTIFY payloads into a bounded number of purges. Past `max_purges` it widens them
// instead of dropping any: keys become a purge of the channel's routes, and paths become prefixes.
// Not thread-safe.
class NotificationBuffer {
 public:
  // `routes` are the paths of the routes that name the channel in `invalidated_by`; there is at least one.
  NotificationBuffer(std::vector<PathPattern> routes, size_t max_purges);

  void add_payload(std::string_view payload);

  // Returns purges that cover every payload since the previous call.
  std::vector<Purge> take_purges();

 private:
  void add_path(std::string_view payload);

  std::vector<PathPattern> routes_;
  size_t max_purges_;

  std::set<std::string, std::less<>> keys_;
  bool purges_routes_ = false;
  std::set<Purge> paths_;
  size_t max_path_depth_ = SIZE_MAX;  // A path with more segments is widened to a prefix.
};

}  // namespace stockade::gateway
