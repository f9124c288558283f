#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include <cstdint>

#include "policy/token_bucket.h"

namespace stockade::policy {

// Token buckets for at most `capacity` clients, by a hash of each. It keeps two generations, and forgets the
// older when the newer is full or when every bucket in the older has had time to refill. So a client is
// forgotten early only after `capacity / 2` others have called since it last did, and the table shrinks when
// they stop. Not thread-safe.
class BucketTable {
 public:
  TokenBucket& find(uint64_t client, size_t capacity, const Rate& rate, base::Instant now) {
    if (const auto found = newer_.find(client); found != newer_.end()) return found->second;
    TokenBucket bucket;
    if (const auto found = older_.find(client); found != older_.end()) {
      bucket = found->second;
      older_.erase(found);
    }
    const double refill_seconds = rate.burst / rate.per_second;
    if (newer_.size() >= capacity / 2 ||
        base::to_seconds(now - turned_at_) > std::max(refill_seconds, 10.0)) {
      older_ = std::exchange(newer_, {});
      turned_at_ = now;
    }
    return newer_.emplace(client, bucket).first->second;
  }

  size_t size() const { return newer_.size() + older_.size(); }

 private:
  boost::unordered_flat_map<uint64_t, TokenBucket> newer_;
  boost::unordered_flat_map<uint64_t, TokenBucket> older_;
  base::Instant turned_at_;
};

}  // namespace stockade::policy
