#pragma once

#include <boost/intrusive/list.hpp>

#include <cstdint>
#include <vector>

namespace stockade::policy {

// S3-FIFO eviction (Yang et al., SOSP 2023). A new item waits in a small queue, a tenth of the bytes, and
// moves to the main queue only if it is used there, so a scan of one-time keys displaces nothing that
// matters. Keys that were dropped from the small queue lately go straight to the main one. A hit only raises
// a counter. Not thread-safe.
class S3Fifo {
 public:
  // Derive from this.
  class Item : public boost::intrusive::list_base_hook<> {
   public:
    void touch() { uses_ += uses_ < max_uses ? 1 : 0; }

   private:
    friend class S3Fifo;
    static constexpr uint8_t max_uses = 3;

    size_t bytes_ = 0;
    uint32_t fingerprint_ = 0;
    uint8_t uses_ = 0;
    bool in_main_ = false;
  };

  // Adds `item`, or changes its size. `hash` is of its key.
  void put(Item& item, uint64_t hash, size_t bytes);
  void remove(Item& item);

  // Removes and returns the item least worth keeping; null if there is none.
  Item* evict();

  size_t bytes() const { return small_.bytes + main_.bytes; }
  size_t size() const { return small_.items.size() + main_.items.size(); }

 private:
  struct Queue {
    boost::intrusive::list<Item> items;
    size_t bytes = 0;
  };

  Queue& queue_of(const Item& item) { return item.in_main_ ? main_ : small_; }
  void push(Item& item);
  uint32_t& ghost_of(uint32_t fingerprint) { return ghosts_[fingerprint % ghosts_.size()]; }

  Queue small_;
  Queue main_;
  // Direct-mapped, with about as many places as there are items: a newer ghost overwrites an older one.
  std::vector<uint32_t> ghosts_ = std::vector<uint32_t>(16);
};

}  // namespace stockade::policy
