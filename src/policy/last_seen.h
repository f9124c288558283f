#pragma once

#include <utility>

#include "base/time.h"

namespace stockade::policy {

// When something was last seen with any key but a given one. Keys are only compared, never dereferenced.
template <class Key>
class LastSeen {
 public:
  void record(Key key, base::Instant now) {
    if (std::exchange(latest_key_, key) != key) previous_ = latest_;
    latest_ = now;
  }

  base::Instant get_other_than(Key key) const { return key == latest_key_ ? previous_ : latest_; }

 private:
  Key latest_key_{};
  base::Instant latest_ = base::Instant::min();
  base::Instant previous_ = base::Instant::min();
};

}  // namespace stockade::policy
