#include "policy/purge_index.h"

#include <algorithm>
#include <utility>

namespace stockade::policy {
namespace {

constexpr size_t purge_overhead_bytes = 96;

std::string scoped_label(uint64_t route, std::string_view label) {
  return std::string(reinterpret_cast<const char*>(&route), sizeof route).append(label);
}

}  // namespace

void PurgeIndex::add(uint64_t position, uint64_t route, std::string_view label, bool is_prefix) {
  auto& [newer, older] = generations_;
  if (newer.bytes > max_bytes_ / 2) {
    horizon_ = std::max(horizon_, older.latest);
    older = std::exchange(newer, {});
  }
  newer.latest = position;
  if (is_prefix) newer.prefix_sizes[label.size()] = position;
  if ((is_prefix ? newer.prefixes : newer.labels)
          .insert_or_assign(scoped_label(route, label), position)
          .second)
    newer.bytes += label.size() + purge_overhead_bytes;
}

void PurgeIndex::restart(uint64_t position) {
  generations_ = {};
  horizon_ = position;
}

bool PurgeIndex::outdates(uint64_t since, uint64_t route, std::string_view label) const {
  const auto lists = [&](const auto& purged, std::string_view text) {
    return std::ranges::any_of(std::array{any_route, route}, [&](uint64_t scope) {
      const auto found = purged.find(scoped_label(scope, text));
      return found != purged.end() && found->second > since;
    });
  };
  if (since < horizon_) return true;
  for (const Generation& generation : generations_) {
    if (generation.latest <= since) continue;
    if (lists(generation.labels, label)) return true;
    for (const auto& [size, position] : generation.prefix_sizes) {
      if (size > label.size()) break;
      if (position > since && lists(generation.prefixes, label.substr(0, size))) return true;
    }
  }
  return false;
}

}  // namespace stockade::policy
