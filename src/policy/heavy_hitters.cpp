#include "policy/heavy_hitters.h"

#include <algorithm>
#include <cmath>

namespace stockade::policy {
namespace {

constexpr size_t hitter_slots = 64;
constexpr size_t max_hitter_name = 200;
constexpr base::Duration fade_time = 10s;

}  // namespace

void HeavyHitters::add(std::string_view name, double count, base::Instant now) {
  fade(now);
  name = name.substr(0, max_hitter_name);
  auto slot =
      std::ranges::find(slots_, name, [](const Slot& each) { return std::string_view(each.entry.name); });
  if (slot != slots_.end()) {
    slot->entry.count += count;
  } else if (slots_.size() < hitter_slots) {
    slots_.push_back({{std::string(name), count}});
  } else {
    slot = std::ranges::min_element(slots_, {},
                                    [](const Slot& each) { return each.entry.count + each.inherited; });
    slot->inherited += slot->entry.count;
    slot->entry.name = name;
    slot->entry.count = count;
  }
}

void HeavyHitters::merge_into(std::vector<Entry>& totals, base::Instant now) {
  fade(now);
  for (const Slot& slot : slots_) {
    const auto same = std::ranges::find(totals, slot.entry.name, &Entry::name);
    if (same == totals.end()) {
      totals.push_back(slot.entry);
    } else {
      same->count += slot.entry.count;
    }
  }
  std::ranges::sort(totals, std::greater(), &Entry::count);
}

void HeavyHitters::fade(base::Instant now) {
  if (now - faded_at_ < fade_time / 10) return;
  const double kept = std::exp(-base::to_seconds(now - faded_at_) / base::to_seconds(fade_time));
  faded_at_ = now;
  for (Slot& slot : slots_) {
    slot.entry.count *= kept;
    slot.inherited *= kept;
  }
  std::erase_if(slots_, [](const Slot& slot) { return slot.entry.count < 0.5; });
}

}  // namespace stockade::policy
