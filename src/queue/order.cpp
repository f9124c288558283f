#include "queue/order.h"

#include <algorithm>

namespace stockade::queue {

void Line::push(Sequence sequence) {
  if (in_order_.empty() || sequence > in_order_.back()) return in_order_.push_back(sequence);
  late_.push_back(sequence);
  std::ranges::push_heap(late_, std::greater{});
}

void Line::pop() {
  if (late_is_first()) {
    std::ranges::pop_heap(late_, std::greater{});
    late_.pop_back();
  } else if (++head_ * 2 >= in_order_.size()) {
    in_order_.erase(in_order_.begin(), in_order_.begin() + static_cast<ptrdiff_t>(head_));
    head_ = 0;
    if (in_order_.capacity() > 4 * in_order_.size() + 1024) in_order_.shrink_to_fit();
  }
}

Group* Order::join(std::string_view name) {
  Group* group = &ungrouped_;
  if (!name.empty()) {
    auto found = groups_.find(name);
    if (found == groups_.end()) found = groups_.try_emplace(std::string(name)).first;
    group = &found->second;
    group->name = found->first;
  }
  ++group->members;
  return group;
}

void Order::leave(Group& group, State last) {
  if (last == State::leased) --group.in_flight;
  reschedule(group);
  if (--group.members == 0 && &group != &ungrouped_) groups_.erase(groups_.find(group.name));
}

void Order::changed(Sequence sequence, const Slot& slot, State before) {
  Group& group = *slot.group;
  if (before == State::leased) --group.in_flight;
  if (slot.state == State::leased) ++group.in_flight;
  if (fifo_ ? before == State::unsynced : slot.state == State::ready) group.line.push(sequence);
  reschedule(group);
}

void Order::next_run(size_t limit, std::vector<Sequence>& run) const {
  run.clear();
  if (turns_.empty()) return;
  const Line& line = turns_.begin()->second->line;
  if (!fifo_) return run.push_back(line.front());
  for (const Sequence sequence : line.in_order()) {
    const Slot* slot = slots_.find(sequence);
    if (slot == nullptr) continue;
    if (slot->state != State::ready || run.size() == limit) break;
    run.push_back(sequence);
  }
}

void Order::clear() {
  turns_.clear();
  groups_.clear();
  ungrouped_ = {};
}

std::optional<Group::Turn> Order::next_turn(Group& group) {
  for (; !group.line.empty(); group.line.pop()) {
    const Slot* slot = slots_.find(group.line.front());
    if (slot == nullptr) continue;
    if (fifo_) {
      if (slot->state != State::ready) break;
      return group.turn ? (*group.turn)->first : Group::Turn{0, next_ticket_++};
    }
    if (slot->state != State::ready) continue;
    const bool noisy = &group != &ungrouped_ && group.in_flight >= noisy_in_flight;
    return Group::Turn{noisy ? group.in_flight : 0, group.line.front()};
  }
  return std::nullopt;
}

void Order::reschedule(Group& group) {
  const auto turn = next_turn(group);
  if (!group.turn) {
    if (turn) group.turn = turns_.emplace_hint(turns_.end(), *turn, &group);
  } else if (!turn) {
    turns_.erase(*group.turn);
    group.turn.reset();
  } else if (*turn != (*group.turn)->first) {
    auto node = turns_.extract(*group.turn);
    node.key() = *turn;
    group.turn = turns_.insert(std::move(node)).position;
  }
}

}  // namespace stockade::queue
