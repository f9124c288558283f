#pragma once

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/time.h"
#include "service/drain/aws/remote_queue.h"

namespace stockade::drain {

// The messages that have been received from a remote queue and not yet let go, in order of arrival. It reads
// no clock. Finding those that are ready takes no longer for all that are taken, resting or held back.
class Holding {
 public:
  class Entry {
   public:
    std::shared_ptr<const RemoteMessage> message;
    std::string handle;
    base::Instant renew_at;
    uint32_t attempts = 0;

    uint64_t get_arrival() const { return arrival_; }

   private:
    friend class Holding;

    uint64_t arrival_ = 0;
    bool free_ = true;  // Neither taken nor resting.
    base::Instant due_at_;
    // Its neighbours in its FIFO group.
    Entry* ahead_ = nullptr;
    Entry* behind_ = nullptr;
  };

  explicit Holding(bool fifo) : fifo_(fifo) {}

  // A message that is held already takes the new handle, and keeps its place.
  void add(RemoteReceipt receipt, base::Instant renew_at);
  void erase(std::string_view id);
  bool contains(std::string_view id) const { return by_id_.contains(id); }
  Entry& at(std::string_view id) { return *by_id_.at(id); }

  // Those that may be taken now: due, and behind nothing in their FIFO group that is taken or not due. A
  // group's come together, at the place of its first.
  std::vector<Entry*> ready(size_t most, base::Instant now);
  void take(Entry& entry);
  // Takes one that is held, whether it is ready or resting. False if it is taken already.
  bool take_by_id(std::string_view id);
  // Gives back one that was taken, to be ready again at `due_at`.
  void rest(Entry& entry, base::Instant due_at);
  // The first end of a rest that ready() has not yet seen.
  std::optional<base::Instant> next_due() const;

  std::list<Entry>& entries() { return entries_; }
  size_t size() const { return entries_.size(); }
  size_t bytes() const { return bytes_; }

 private:
  void offer(Entry& entry);

  bool fifo_;
  uint64_t arrivals_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_id_;
  std::unordered_map<std::string, Entry*> last_of_group_;
  std::map<uint64_t, Entry*> free_heads_;  // By arrival: those that are free, with none ahead of them.
  std::map<std::pair<base::Instant, uint64_t>, Entry*> resting_;  // By the end of the rest, then by arrival.
  size_t bytes_ = 0;
};

}  // namespace stockade::drain
