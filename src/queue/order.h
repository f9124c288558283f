#pragma once

// Which message is delivered next.
//
// On a FIFO queue, a group may be served when its oldest message is ready, and gives the ready messages at
// its front. Groups are served in the order in which they became able to be.
//
// On a standard queue a group is a tenant. The oldest ready message goes first, except that tenants with many
// messages in flight wait for those with fewer.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "queue/slot.h"

namespace stockade::queue {

// Sequences, lowest first. Those that arrive in order, as nearly all do, cost constant time.
class Line {
 public:
  bool empty() const { return in_order().empty() && late_.empty(); }
  Sequence front() const { return late_is_first() ? late_.front() : in_order_[head_]; }
  std::span<const Sequence> in_order() const { return std::span(in_order_).subspan(head_); }

  void push(Sequence sequence);
  void pop();

 private:
  bool late_is_first() const {
    return !late_.empty() && (in_order().empty() || late_.front() < in_order_[head_]);
  }

  std::vector<Sequence> in_order_;
  size_t head_ = 0;
  std::vector<Sequence> late_;  // A heap.
};

struct Group {
  using Turn = std::pair<uint64_t, uint64_t>;

  std::string_view name;
  // FIFO: every synced message. Standard: the ready ones. Others linger until they reach the front.
  Line line;
  uint32_t members = 0;
  uint32_t in_flight = 0;
  std::optional<std::map<Turn, Group*>::iterator> turn;
};

class Order {
 public:
  Order(const Slots& slots, bool fifo) : slots_(slots), fifo_(fifo) {}

  // A message joins its group when it is added, and leaves it after its slot is erased.
  Group* join(std::string_view name);
  void leave(Group& group, State last);

  // Called after each change of a slot's state.
  void changed(Sequence sequence, const Slot& slot, State before);

  bool has_next() const { return !turns_.empty(); }
  // Replaces `run` with up to `limit` messages to deliver next, all of one group.
  void next_run(size_t limit, std::vector<Sequence>& run) const;

  void clear();

 private:
  static constexpr uint32_t noisy_in_flight = 30;

  void reschedule(Group& group);
  std::optional<Group::Turn> next_turn(Group& group);

  const Slots& slots_;
  const bool fifo_;
  Group ungrouped_;
  std::unordered_map<std::string, Group, base::TextHash, std::equal_to<>> groups_;
  std::map<Group::Turn, Group*> turns_;
  uint64_t next_ticket_ = 0;
};

}  // namespace stockade::queue
