#include "service/drain/holding.h"

#include <utility>

namespace stockade::drain {

void Holding::add(RemoteReceipt receipt, base::Instant renew_at) {
  auto found = by_id_.find(receipt.message.id);
  if (found == by_id_.end()) {
    bytes_ += receipt.message.body.size() + receipt.message.attributes.size();
    Entry& entry = entries_.emplace_back();
    entry.message = std::make_shared<const RemoteMessage>(std::move(receipt.message));
    entry.arrival_ = ++arrivals_;
    if (fifo_) entry.ahead_ = std::exchange(last_of_group_[entry.message->group], &entry);
    if (entry.ahead_ != nullptr) entry.ahead_->behind_ = &entry;
    offer(entry);
    found = by_id_.emplace(entry.message->id, std::prev(entries_.end())).first;
  }
  found->second->handle = std::move(receipt.handle);
  found->second->renew_at = renew_at;
}

void Holding::erase(std::string_view id) {
  const auto entry = by_id_.extract(id).mapped();
  bytes_ -= entry->message->body.size() + entry->message->attributes.size();
  free_heads_.erase(entry->arrival_);
  resting_.erase({entry->due_at_, entry->arrival_});
  if (entry->ahead_ != nullptr) entry->ahead_->behind_ = entry->behind_;
  if (entry->behind_ != nullptr) {
    entry->behind_->ahead_ = entry->ahead_;
    offer(*entry->behind_);
  } else if (entry->ahead_ != nullptr) {
    last_of_group_[entry->message->group] = entry->ahead_;
  } else {
    last_of_group_.erase(entry->message->group);
  }
  entries_.erase(entry);
}

std::vector<Holding::Entry*> Holding::ready(size_t most, base::Instant now) {
  while (next_due().value_or(base::Instant::max()) <= now) {
    Entry& rested = *resting_.extract(resting_.begin()).mapped();
    rested.free_ = true;
    offer(rested);
  }
  std::vector<Entry*> found;
  for (auto head = free_heads_.begin(); head != free_heads_.end() && found.size() < most; ++head) {
    for (Entry* entry = head->second; entry != nullptr && entry->free_ && found.size() < most;
         entry = entry->behind_)
      found.push_back(entry);
  }
  return found;
}

void Holding::take(Entry& entry) {
  entry.free_ = false;
  free_heads_.erase(entry.arrival_);
}

bool Holding::take_by_id(std::string_view id) {
  Entry& entry = at(id);
  if (!entry.free_ && resting_.erase({entry.due_at_, entry.arrival_}) == 0) return false;
  take(entry);
  return true;
}

void Holding::rest(Entry& entry, base::Instant due_at) {
  entry.due_at_ = due_at;
  resting_.emplace(std::pair(due_at, entry.arrival_), &entry);
}

std::optional<base::Instant> Holding::next_due() const {
  if (resting_.empty()) return std::nullopt;
  return resting_.begin()->first.first;
}

void Holding::offer(Entry& entry) {
  if (entry.free_ && entry.ahead_ == nullptr)
    free_heads_.emplace_hint(free_heads_.end(), entry.arrival_, &entry);
}

}  // namespace stockade::drain
