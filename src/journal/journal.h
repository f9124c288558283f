#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "queue/changes.h"

namespace stockade::journal {

// Durable storage for queues' rows, whose bytes mean nothing to it. Every call blocks, and all but back_up()
// come from one thread at a time. A row that is not as it was written is an error.
class Journal {
 public:
  using RecordReader = std::function<base::Result<>(uint64_t position, std::string_view records)>;

  struct Space {
    uint64_t used_bytes = 0;
    uint64_t free_bytes = UINT64_MAX;  // That the store could grow into.
  };

  virtual ~Journal() = default;

  virtual base::Result<std::vector<std::string>> read_definitions() = 0;
  virtual base::Result<> read_log(uint64_t identity, const RecordReader& reader) = 0;
  // Segments from the number `first` on: at least one if there is any, and none after `max_bytes` is passed.
  virtual base::Result<std::vector<queue::Segment>> read_segments(uint64_t identity, uint64_t first,
                                                                  size_t max_bytes) = 0;

  // All or none, and on disk before it returns. After a failure, which of the two is unknown: read everything
  // again before the next commit.
  virtual base::Result<> commit(std::span<const queue::Changes> batch) = 0;

  virtual Space space() = 0;
  // Gives a little unused space back to the system, and returns whether there is more to give.
  virtual bool shrink() = 0;

  // Copies the store, as of one commit, to a new file. Returns its size.
  virtual base::Result<uint64_t> back_up(const std::string& path) const = 0;
};

}  // namespace stockade::journal
