#include "policy/freshness.h"

#include <algorithm>

namespace stockade::policy {
namespace {

// With fewer, an early refresh is likelier to be wasted than to save anybody a wait.
constexpr uint64_t hits_to_be_hot = 8;

}  // namespace

Freshness::Freshness(const Lifetime& lifetime, base::Duration fetch_time, base::Instant now,
                     base::Random& random) {
  const base::Duration fresh = std::max<base::Duration>(lifetime.fresh, 0s);
  fresh_until_ = now + lifetime.fresh - random.between(0s, fresh / 10);
  const base::Duration window =
      std::min(std::max({6 * fetch_time, fresh / 5, base::Duration(100ms)}), fresh * 2 / 3);
  refresh_from_ = fresh_until_ - random.between(window * 2 / 3, window);
  stale_until_ = fresh_until_ + lifetime.stale_while_revalidate;
  error_until_ = fresh_until_ + lifetime.stale_if_error;
  // Another thread's `now` may be a little behind this one's, and must not bring back a time that is over.
  for (base::Instant* until : {&fresh_until_, &stale_until_, &error_until_}) {
    if (*until <= now) *until = {};
  }
}

Freshness::Use Freshness::judge(base::Instant now, uint64_t hits) const {
  if (now >= fresh_until_) return now < stale_until_ ? Use::stale_and_refresh : Use::expired;
  return now >= refresh_from_ && hits >= hits_to_be_hot ? Use::fresh_and_refresh : Use::fresh;
}

}  // namespace stockade::policy
