#include "policy/s3_fifo.h"

namespace stockade::policy {

void S3Fifo::put(Item& item, uint64_t hash, size_t bytes) {
  if (item.is_linked()) {
    queue_of(item).bytes += bytes - item.bytes_;
    item.bytes_ = bytes;
    return;
  }
  if (size() > ghosts_.size()) ghosts_.assign(2 * ghosts_.size(), 0);
  item.bytes_ = bytes;
  item.fingerprint_ = static_cast<uint32_t>(hash >> 24);
  item.in_main_ = ghost_of(item.fingerprint_) == item.fingerprint_;
  push(item);
}

void S3Fifo::push(Item& item) {
  Queue& queue = queue_of(item);
  queue.items.push_back(item);
  queue.bytes += item.bytes_;
}

void S3Fifo::remove(Item& item) {
  if (!item.is_linked()) return;
  Queue& queue = queue_of(item);
  queue.items.erase(queue.items.iterator_to(item));
  queue.bytes -= item.bytes_;
}

S3Fifo::Item* S3Fifo::evict() {
  while (size() > 0) {
    const bool from_small = main_.items.empty() || small_.bytes > bytes() / 10;
    Item& item = (from_small ? small_ : main_).items.front();
    remove(item);
    if (item.uses_ == 0) {
      if (from_small) ghost_of(item.fingerprint_) = item.fingerprint_;
      return &item;
    }
    --item.uses_;
    item.in_main_ = true;
    push(item);
  }
  return nullptr;
}

}  // namespace stockade::policy
