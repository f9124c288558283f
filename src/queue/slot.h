#pragma once

#include "queue/message.h"
#include "queue/paged_table.h"

namespace stockade::queue {

struct Group;

// Where a message's payload is: a segment's number, and an offset in it.
struct Location {
  static constexpr unsigned offset_bits = 16;

  uint64_t bits = 0;

  uint64_t segment() const { return bits >> offset_bits; }
  size_t offset() const { return bits % (1U << offset_bits); }
  bool operator==(const Location&) const = default;
};

//   unsynced -> delayed -> ready <-> leased, and a lease may end in a delay
enum class State : uint8_t { unsynced, delayed, ready, leased };

// All that memory holds of a message.
struct Slot {
  Location location;
  base::WallTime sent_at;
  base::WallTime due_at;  // When its delay or its lease ends.
  base::WallTime first_received_at;
  uint64_t lease = 0;  // Of the latest receive.
  Group* group = nullptr;
  uint32_t size = 0;  // In its segment.
  uint32_t receives = 0;
  uint32_t failures = 0;
  State state = State::unsynced;
  bool managed = false;
  bool lease_changed = false;
};
static_assert(sizeof(Slot) == 64);

using Slots = PagedTable<Slot>;

}  // namespace stockade::queue
