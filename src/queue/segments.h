#pragma once

#include <optional>
#include <string>
#include <vector>

#include "queue/changes.h"
#include "queue/slot.h"

namespace stockade::queue {

// A segment is a run of these: sequence (8 bytes), payload's size (4 bytes), payload. A message that came
// from another queue is followed by an entry with sequence 0, whose payload is its origin.
struct SegmentEntry {
  Sequence sequence = 0;
  std::string_view payload;
  std::optional<Origin> origin;
  std::string_view whole;  // Including the origin's entry.

  static std::optional<SegmentEntry> read(std::string_view segment, size_t offset);
};

// Packs a queue's payloads into segments, and knows how much of each is still needed.
class Segments {
 public:
  struct Use {
    uint32_t size = 0;
    uint32_t live = 0;
    uint32_t checkpoint = 0;  // The last one to record its size.
  };

  // Both set the slot's location and size.
  void append(Sequence sequence, Slot& slot, const Message& message);
  void append(Slot& slot, const SegmentEntry& entry);

  void release(const Slot& slot);
  void clear();

  // Hands over the segments made and emptied since the last call.
  void seal(Changes& changes);

  // A few sealed segments that are mostly dead, if the dead bytes outweigh the live ones. Moving their
  // survivors forward keeps the queue's size on disk within twice what it holds.
  std::vector<uint64_t> pick_sparse();
  bool wasteful() const { return total_bytes_ > 2 * live_bytes_ + tolerated_waste; }

  Use* find(uint64_t number) const { return uses_.find(number); }
  uint64_t live_bytes() const { return live_bytes_; }
  uint64_t next_number() const { return next_number_; }

  // Recovery: first what the records say, then each surviving message, then finish.
  void restore_next_number(uint64_t number) { next_number_ = std::max(next_number_, number); }
  void restore_size(uint64_t number, uint32_t size);
  [[nodiscard]] bool restore_use(const Slot& slot);
  void finish_restoring();

 private:
  static constexpr size_t full_size = size_t{1} << Location::offset_bits;
  static constexpr uint64_t tolerated_waste = 256 * base::kib;

  void account(Slot& slot, size_t offset);
  void close_segment();

  PagedTable<Use> uses_;
  uint64_t next_number_ = 1;  // That of `open_`.
  uint64_t sealed_end_ = 1;
  uint64_t live_bytes_ = 0;
  uint64_t total_bytes_ = 0;
  uint64_t sparse_cursor_ = 0;
  std::string open_;
  size_t last_size_ = 0;
  std::vector<Segment> closed_;
  std::vector<uint64_t> dropped_;
};

}  // namespace stockade::queue
