#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

namespace stockade::policy {

// The most frequent names in a stream, in fixed memory (Space-Saving; Metwally, Agrawal and El Abbadi, 2005).
// A new name takes the place of the rarest. Counts fade with a time constant of 10 s. Not thread-safe.
class HeavyHitters {
 public:
  struct Entry {
    std::string name;
    double count = 0;  // A lower bound.
  };

  void add(std::string_view name, double count, base::Instant now);

  // Adds these counts to `totals`, merging equal names, and sorts the result with the most frequent first.
  void merge_into(std::vector<Entry>& totals, base::Instant now);

 private:
  struct Slot {
    Entry entry;
    double inherited = 0;  // From the name that it replaced. It ranks the slot, and is not reported.
  };

  void fade(base::Instant now);

  std::vector<Slot> slots_;
  base::Instant faded_at_;
};

}  // namespace stockade::policy
