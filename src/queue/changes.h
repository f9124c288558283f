#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace stockade::queue {

// The payloads of messages that arrived together. It is written once, and dropped when all of them are gone.
struct Segment {
  uint64_t number = 0;
  std::shared_ptr<const std::string> bytes;
};

// What one commit does to one queue's rows. A queue has a definition, a log of records that rebuilds its
// index, and segments; no row refers to another queue's.
struct Changes {
  uint64_t identity = 0;
  uint64_t fence = 0;  // Where several nodes share the store: the number under which this one owns the queue.
  bool destroyed = false;  // Drop every row, and ignore the rest.
  std::optional<std::string> definition;

  uint64_t position = 0;  // Of `records` in the log.
  std::string records;    // No row if empty.
  std::optional<uint64_t> drop_records_below;

  std::vector<Segment> segments;
  std::vector<uint64_t> dropped_segments;  // In order. All were written by earlier commits.

  // Calls `visit(first, last)` for each run of consecutive dropped segments.
  void each_dropped_run(auto visit) const {
    const std::vector<uint64_t>& dropped = dropped_segments;
    for (size_t first = 0, last = 0; first < dropped.size(); first = ++last) {
      while (last + 1 < dropped.size() && dropped[last + 1] == dropped[last] + 1) ++last;
      visit(dropped[first], dropped[last]);
    }
  }

  bool empty() const {
    return !destroyed && !definition && records.empty() && !drop_records_below && dropped_segments.empty();
  }
};

}  // namespace stockade::queue
