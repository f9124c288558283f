#include "service/broker/segment_cache.h"

namespace stockade::service {

std::shared_ptr<const std::string> SegmentCache::find(uint64_t queue, uint64_t number) {
  const auto found = index_.find({queue, number});
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->bytes;
}

void SegmentCache::add(uint64_t queue, const queue::Segment& segment) {
  const auto [place, is_new] = index_.try_emplace({queue, segment.number});
  if (!is_new) return;
  place->second = entries_.insert(entries_.end(), {place->first, segment.bytes});
  bytes_ += place->second->cost();
  while (bytes_ > max_bytes_) erase(entries_.front().key.first, entries_.front().key.second);
}

void SegmentCache::erase(uint64_t queue, uint64_t number) {
  const auto found = index_.find({queue, number});
  if (found == index_.end()) return;
  bytes_ -= found->second->cost();
  entries_.erase(found->second);
  index_.erase(found);
}

void SegmentCache::clear() {
  entries_.clear();
  index_.clear();
  bytes_ = 0;
}

}  // namespace stockade::service
