#pragma once

#include <cstdint>

#include "base/random.h"
#include "base/time.h"

namespace stockade::policy {

// How long a response may be used.
struct Lifetime {
  base::Duration fresh{};  // From now; negative if it is stale already.
  base::Duration stale_while_revalidate{};
  base::Duration stale_if_error{};
};

// When a stored response may be used, and when to replace it, so that expiry starts no herd.
//
// Up to a tenth is cut from each lifetime at random, so that what was stored together does not expire
// together. A hot response is refreshed early, in the manner of XFetch (Vattani, Chierichetti and Lowenstein,
// 2015), at a random point of a window that is long enough for several fetches. XFetch's own exponential
// window is as short as one fetch, and at a modest request rate often holds no request at all.
class Freshness {
 public:
  enum class Use { fresh, fresh_and_refresh, stale_and_refresh, expired };

  Freshness() = default;
  Freshness(const Lifetime& lifetime, base::Duration fetch_time, base::Instant now, base::Random& random);

  // `hits` counts the uses of this response so far.
  Use judge(base::Instant now, uint64_t hits) const;
  bool usable_on_error(base::Instant now) const { return now < error_until_; }
  base::Instant fresh_until() const { return fresh_until_; }

 private:
  base::Instant refresh_from_;
  base::Instant fresh_until_;
  base::Instant stale_until_;
  base::Instant error_until_;
};

}  // namespace stockade::policy
