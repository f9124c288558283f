#include "service/gateway/notification_buffer.h"

#include <algorithm>
#include <utility>

namespace stockade::gateway {
namespace {

// At depth 1, "/users/7/posts" becomes the prefix "/users/", and "/search?q=a" every variant of "/search".
Purge widen_purge(Purge purge, size_t max_depth) {
  if (max_depth == SIZE_MAX) return purge;
  if (const size_t query = purge.value.find('?'); query != std::string::npos)
    purge = {Purge::Kind::path, purge.value.substr(0, query)};
  size_t slash = 0;
  for (size_t depth = 0; depth < max_depth && slash != std::string::npos; ++depth)
    slash = purge.value.find('/', slash + 1);
  return slash == std::string::npos ? purge : Purge{Purge::Kind::prefix, purge.value.substr(0, slash + 1)};
}

}  // namespace

NotificationBuffer::NotificationBuffer(std::vector<PathPattern> routes, size_t max_purges)
    : routes_(std::move(routes)), max_purges_(max_purges) {}

void NotificationBuffer::add_payload(std::string_view payload) {
  if (payload.starts_with('/')) return add_path(payload);
  if (purges_routes_) return;
  keys_.emplace(payload);
  if (payload.empty() || payload.starts_with('{') || keys_.size() * routes_.size() > max_purges_) {
    purges_routes_ = true;
    keys_.clear();
  }
}

void NotificationBuffer::add_path(std::string_view payload) {
  constexpr size_t first_widened_depth = 4;
  const bool is_prefix = payload.ends_with('*');
  if (is_prefix) payload.remove_suffix(1);
  paths_.insert(widen_purge({is_prefix ? Purge::Kind::prefix : Purge::Kind::path, std::string(payload)},
                            max_path_depth_));
  while (paths_.size() > max_purges_ && max_path_depth_ > 0) {
    max_path_depth_ = std::min(max_path_depth_ - 1, first_widened_depth);
    for (const Purge& purge : std::exchange(paths_, {})) paths_.insert(widen_purge(purge, max_path_depth_));
  }
}

std::vector<Purge> NotificationBuffer::take_purges() {
  std::vector<Purge> purges(paths_.begin(), paths_.end());
  for (const PathPattern& route : routes_) {
    const bool has_one_key = std::ranges::count(route.segments(), true, &PathPattern::Segment::is_name) == 1;
    if (purges_routes_ || (!has_one_key && !keys_.empty())) {
      purges.push_back({Purge::Kind::route, route.text()});
      continue;
    }
    for (const std::string& key : keys_) purges.push_back(route.fill([&](std::string_view) { return key; }));
  }
  keys_.clear();
  paths_.clear();
  purges_routes_ = false;
  max_path_depth_ = SIZE_MAX;
  return purges;
}

}  // namespace stockade::gateway
