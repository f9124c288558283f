#pragma once

#include <list>
#include <map>

#include "queue/changes.h"

namespace stockade::service {

// The segments most recently written or read, up to a number of bytes. Not thread-safe.
class SegmentCache {
 public:
  explicit SegmentCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  std::shared_ptr<const std::string> find(uint64_t queue, uint64_t number);
  void add(uint64_t queue, const queue::Segment& segment);
  void erase(uint64_t queue, uint64_t number);
  void clear();

  void set_max_bytes(size_t max_bytes) { max_bytes_ = max_bytes; }
  size_t bytes() const { return bytes_; }

 private:
  using Key = std::pair<uint64_t, uint64_t>;

  struct Entry {
    Key key;
    std::shared_ptr<const std::string> bytes;

    size_t cost() const { return bytes->capacity() + 192; }
  };

  size_t max_bytes_;
  size_t bytes_ = 0;
  std::list<Entry> entries_;  // Least recently used first.
  std::map<Key, std::list<Entry>::iterator> index_;
};

}  // namespace stockade::service
