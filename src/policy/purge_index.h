#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

namespace stockade::policy {

// Remembers where in a numbered log each label was last purged, so as to judge a response that another node
// fetched. It is bounded: when it forgets purges, it distrusts every fetch that began before them.
// Not thread-safe.
class PurgeIndex {
 public:
  static constexpr uint64_t any_route = 0;

  explicit PurgeIndex(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Positions never fall from one call to the next.
  void add(uint64_t position, uint64_t route, std::string_view label, bool is_prefix);

  // Nothing is known of the log up to and including `position`.
  void restart(uint64_t position);

  // Whether a fetch that began when the log stood at `since` may have been purged.
  bool outdates(uint64_t since, uint64_t route, std::string_view label) const;

 private:
  struct Generation {
    std::unordered_map<std::string, uint64_t> labels;
    std::unordered_map<std::string, uint64_t> prefixes;
    std::map<size_t, uint64_t> prefix_sizes;  // When a prefix of each size was last purged.
    size_t bytes = 0;
    uint64_t latest = 0;
  };

  const size_t max_bytes_;
  std::array<Generation, 2> generations_;  // The newer is first.
  uint64_t horizon_ = 0;
};

}  // namespace stockade::policy
