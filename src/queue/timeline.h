#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "queue/slot.h"

namespace stockade::queue {

// Finds the message for which one of its times comes first. Nothing is told of a message that changes or
// goes: its entry just stops matching, and is dropped when it is met or when such entries abound.
template <base::WallTime Slot::* Time>
class Timeline {
 public:
  struct Entry {
    base::WallTime time;
    Sequence sequence;

    auto operator<=>(const Entry&) const = default;
  };

  explicit Timeline(const Slots& slots) : slots_(slots) {}

  void add(Sequence sequence, const Slot& slot) {
    if (heap_.size() >= sweep_at_) sweep();
    heap_.push_back({slot.*Time, sequence});
    std::ranges::push_heap(heap_, std::greater{});
  }

  // No later than the first time, and often the same.
  std::optional<base::WallTime> lower_bound() const {
    return heap_.empty() ? std::nullopt : std::optional(heap_.front().time);
  }

  // The first message, if its time is `limit` or before.
  std::optional<Entry> first(base::WallTime limit = base::WallTime::max()) {
    for (; !heap_.empty() && heap_.front().time <= limit; heap_.pop_back()) {
      if (matches(heap_.front())) return heap_.front();
      std::ranges::pop_heap(heap_, std::greater{});
    }
    return std::nullopt;
  }

  void clear() { heap_ = std::vector<Entry>(); }

 private:
  static constexpr size_t least_sweep = 1024;

  bool matches(const Entry& entry) const {
    const Slot* slot = slots_.find(entry.sequence);
    return slot != nullptr && slot->*Time == entry.time;
  }

  void sweep() {
    std::erase_if(heap_, [this](const Entry& entry) { return !matches(entry); });
    std::ranges::make_heap(heap_, std::greater{});
    sweep_at_ = std::max(least_sweep, 2 * heap_.size());
    if (heap_.capacity() > 4 * sweep_at_) heap_.shrink_to_fit();
  }

  const Slots& slots_;
  std::vector<Entry> heap_;
  size_t sweep_at_ = least_sweep;
};

}  // namespace stockade::queue
