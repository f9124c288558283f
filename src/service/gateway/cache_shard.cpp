#include "service/gateway/cache_shard.h"

namespace stockade::gateway {

CacheShard::~CacheShard() {
  for (auto& [key, slot] : std::exchange(slots, {})) detach(*slot);
}

CacheSlot* CacheShard::find(std::string_view key) const {
  const auto found = slots.find(key);
  return found == slots.end() ? nullptr : found->second.get();
}

CacheSlot& CacheShard::add(std::string_view key, size_t base_key_size, uint64_t route, std::string label) {
  auto slot = std::make_shared<CacheSlot>(key, base_key_size, route, std::move(label));
  key = slot->key;
  return *slots.emplace(key, std::move(slot)).first->second;
}

CacheSlot& CacheShard::find_or_add(const CacheSlot& sibling, std::string_view selector) {
  std::string key;
  base::append(key, sibling.base_key(), selector);
  CacheSlot* slot = find(key);
  return slot != nullptr ? *slot : add(key, sibling.base_key_size, sibling.route, sibling.path.text);
}

void CacheShard::begin_flight(CacheSlot& slot) {
  if (slot.flight_count++ == 0 && !slot.path.is_linked()) unindexed.push_back(slot);
}

void CacheShard::store(CacheSlot& slot, StoredRef response) {
  if (slot.stored) --entries;
  slot.stored = std::move(response);
  slot.hits = 0;
  slot.tags.clear();
  if (!slot.stored) return;
  ++entries;
  for (const std::string& tag : slot.stored->tags)
    labels.insert(slot.tags.emplace_back(tag_label(tag), slot));
}

void CacheShard::settle(CacheSlot& slot, base::Instant now) {
  const bool is_purgeable = slot.stored || slot.variance || slot.has_recent_failure(now);
  if (is_purgeable) index(slot);
  if (slot.flight_count == 0) slot.unindexed.unlink();
  const bool is_shareability_known = std::ranges::any_of(slot.shareability, [now](const Shareability& known) {
    return known.shareable_status != 0 || known.has_normalized_fetch_failed || known.unshareable_until > now;
  });
  if (is_purgeable || is_shareability_known) {
    constexpr size_t table_overhead = 128;
    const size_t failure_bytes =
        slot.failure ? slot.failure->body.size() + std::span(slot.failure->scope.samples).size_bytes() : 0;
    order.put(slot, base::TextHash()(slot.key),
              sizeof slot + table_overhead + slot.key.size() + slot.path.text.size() + failure_bytes +
                  slot.failed_credentials.size() + (slot.stored ? slot.stored->bytes() : 0));
    bytes = order.bytes();
  } else if (slot.flight_count == 0) {
    detach(slot);
  }
}

void CacheShard::detach(CacheSlot& slot) {
  const auto keep_alive = slot.shared_from_this();
  store(slot, nullptr);
  order.remove(slot);
  bytes = order.bytes();
  slot.attached = false;
  slot.path.unlink();
  slot.unindexed.unlink();
  slots.erase(slot.key);
}

void CacheShard::index(CacheSlot& slot) {
  slot.unindexed.unlink();
  if (!slot.path.is_linked()) labels.insert(slot.path);
}

size_t CacheShard::purge(const Cache::Match& match) {
  while (!unindexed.empty()) index(unindexed.front());
  std::vector<std::shared_ptr<CacheSlot>> matching;
  for (auto label = labels.lower_bound(match.label); label != labels.end(); ++label) {
    if (!(match.is_prefix ? label->text.starts_with(match.label) : label->text == match.label)) break;
    if (!match.route || match.route == label->slot.route) matching.push_back(label->slot.shared_from_this());
  }
  const size_t before = entries;
  for (const auto& slot : matching) {
    if (slot->attached) detach(*slot);
  }
  return before - entries;
}

void CacheShard::evict_one() {
  auto* slot = static_cast<CacheSlot*>(order.evict());
  if (slot == nullptr) return;
  if (slot->stored) ++evictions;
  if (slot->flight_count == 0) return detach(*slot);
  // Its flight can still be joined, and still store.
  store(*slot, nullptr);
  bytes = order.bytes();
}

}  // namespace stockade::gateway
