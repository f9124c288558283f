#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <array>
#include <list>

#include "policy/s3_fifo.h"
#include "service/gateway/cache.h"

namespace stockade::gateway {

using AutoUnlink = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

// A slot's place in its shard's index of paths and tags.
struct CacheLabel : boost::intrusive::set_base_hook<AutoUnlink> {
  CacheLabel(std::string text, CacheSlot& slot) : text(std::move(text)), slot(slot) {}

  std::string text;
  CacheSlot& slot;
};

// What the latest responses showed about sharing a key.
struct Shareability {
  int shareable_status = 0;  // Of the latest response, if that was shareable.
  bool needs_revalidation = false;
  bool has_normalized_fetch_failed = false;  // Since the last shared response.
  base::Instant unshareable_until;
  ErrorScope unshareable_scope;
  // A normalized request got an unshareable response, so until then a probe proves nothing.
  base::Instant unnormalized_until;
};

// All that is known about one key, or one variant of it. Guarded by its shard's lock.
struct CacheSlot : policy::S3Fifo::Item, std::enable_shared_from_this<CacheSlot> {
  CacheSlot(std::string_view key, size_t base_key_size, uint64_t route, std::string label)
      : key(key), base_key_size(base_key_size), route(route), path(std::move(label), *this) {}

  std::string_view base_key() const { return std::string_view(key).substr(0, base_key_size); }
  // A failure outlasts its hold, so that the next fetch can widen its scope.
  bool has_recent_failure(base::Instant now) const {
    return failure && now < std::max(failed_at, held_until) + 1s;
  }

  const std::string key;
  const size_t base_key_size;
  const uint64_t route;
  CacheLabel path;
  std::list<CacheLabel> tags;
  boost::intrusive::list_member_hook<AutoUnlink> unindexed;

  bool attached = true;

  StoredRef stored;
  uint64_t stored_by = 0;  // The number of the flight.
  uint64_t hits = 0;
  std::shared_ptr<const wire::Variance> variance;

  std::weak_ptr<Flight> joinable_flight;
  size_t flight_count = 0;
  FailureRef failure;  // The latest, until a response comes.
  std::string failed_credentials;
  base::Instant failed_at;
  base::Instant held_until;
  // For requests without credentials and with: signed-in users' private pages must not stop the collapsing of
  // the public one.
  std::array<Shareability, 2> shareability{};
  base::Instant keep_query_until;  // The latest shareable response was not a 200.
};

// A sixteenth of the cache: its slots by key, by label, and in order of eviction. All but the atomics need
// `mutex`.
struct alignas(64) CacheShard {
  struct LabelText {
    using type = std::string_view;
    type operator()(const CacheLabel& label) const { return label.text; }
  };

  ~CacheShard();

  CacheSlot* find(std::string_view key) const;
  CacheSlot& add(std::string_view key, size_t base_key_size, uint64_t route, std::string label);
  // The slot for another variant of `sibling`'s key.
  CacheSlot& find_or_add(const CacheSlot& sibling, std::string_view selector);

  void begin_flight(CacheSlot& slot);
  void store(CacheSlot& slot, StoredRef response);
  // Charges for what the slot now holds, or removes it if that is nothing.
  void settle(CacheSlot& slot, base::Instant now);
  void detach(CacheSlot& slot);
  size_t purge(const Cache::Match& match);
  void evict_one();
  void index(CacheSlot& slot);

  std::mutex mutex;
  boost::unordered_flat_map<std::string_view, std::shared_ptr<CacheSlot>, base::TextHash> slots;
  boost::intrusive::multiset<CacheLabel, boost::intrusive::key_of_value<LabelText>,
                             boost::intrusive::constant_time_size<false>>
      labels;
  // Slots with flights whose labels are not in `labels`. A place there is dear, so they get one only if a
  // purge comes, or if they land with something that a purge must drop.
  boost::intrusive::list<
      CacheSlot,
      boost::intrusive::member_hook<CacheSlot, decltype(CacheSlot::unindexed), &CacheSlot::unindexed>,
      boost::intrusive::constant_time_size<false>>
      unindexed;
  policy::S3Fifo order;

  std::atomic<size_t> bytes = 0;
  std::atomic<size_t> entries = 0;
  std::atomic<uint64_t> evictions = 0;
};

// Paths start with a slash, so tags cannot be taken for them.
inline std::string tag_label(std::string_view tag) { return "#" + std::string(tag); }

}  // namespace stockade::gateway
