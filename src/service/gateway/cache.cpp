#include "service/gateway/cache.h"

#include "service/gateway/cache_shard.h"
#include "service/gateway/client.h"

namespace stockade::gateway {
namespace {

using Use = policy::Freshness::Use;

constexpr size_t cache_shard_count = 16;
constexpr size_t max_purged_tags = 10'000;
// Any shareable response for the key ends this sooner.
constexpr base::Duration unshareable_memory = 2min;
// How long a key stays exempt from normalization. Each expiry costs one more fetch.
constexpr base::Duration normalization_retry_interval = 10s;
// Long enough for a page, and short enough that a long poll misses little.
constexpr base::Duration max_wait_for_other_credentials = 1s;

std::string credentials_of(base::Headers request) {
  return wire::Variance{.credentials = true}.selector(request);
}

// The slot that a request's fetch would use, and the response that fits the request.
struct Place {
  CacheSlot* base = nullptr;
  CacheSlot* slot = nullptr;
  std::string_view key;  // Valid until this thread's next call.
  StoredRef stored;
};

Place locate(const CacheShard& shard, const Cache::Query& query) {
  CacheSlot* const base = shard.find(query.key);
  Place place{base, base, query.key};
  if (base == nullptr) return place;
  const auto may_serve = [&](const Stored& stored) {
    return query.client == nullptr || stored.may_serve(*query.client);
  };
  const bool base_is_current = base->stored && base->stored->variance == base->variance;
  // An earlier response may have been for everybody even though the latest was not.
  if (base->stored && !base_is_current && query.now < base->stored->freshness.fresh_until() &&
      base->stored->fits(query.headers) && may_serve(*base->stored)) {
    place.stored = base->stored;
    return place;
  }
  thread_local std::string variant_key;
  if (base->variance) {
    variant_key.assign(query.key);
    base->variance->append_selector(query.headers, variant_key);
    if (variant_key.size() > query.key.size()) {
      place.key = variant_key;
      place.slot = shard.find(variant_key);
    }
  }
  if (place.slot == nullptr) return place;
  const StoredRef& stored = place.slot->stored;
  if (stored && (stored->variance == base->variance || stored->fits(query.headers)) && may_serve(*stored))
    place.stored = stored;
  return place;
}

void touch_slots(const Place& place) {
  if (place.base != nullptr) place.base->touch();
  if (place.slot != nullptr && place.slot != place.base) place.slot->touch();
}

wire::Ignored get_ignored(const Cache::Query& query) {
  return query.client != nullptr ? query.client->ignored : wire::Ignored::nothing;
}

bool is_in_scope(const ErrorScope& scope, const Cache::Query& query) {
  return scope.is_universal() || query.client == nullptr || scope.includes(get_request_traits(*query.client));
}

// Unless a stored response shows that the page is common to both, one user's failure says nothing of
// another's.
bool is_failure_held(const CacheSlot& slot, const Cache::Query& query, const StoredRef& stored) {
  return slot.failure && query.now < slot.held_until && is_in_scope(slot.failure->scope, query) &&
         (stored || slot.failed_credentials == credentials_of(query.headers));
}

// Whether a stale response stands in at once, as a fetch would probably wait for its whole timeout.
bool is_timeout_expected(const CacheSlot& slot, const Cache::Query& query) {
  return query.has_route_timed_out ||
         (slot.failure && slot.failure->status == 504 && is_in_scope(slot.failure->scope, query)) ||
         (query.budget != nullptr && query.budget->is_unresponsive());
}

bool is_known_unshareable(const Shareability& known, const Cache::Query& query) {
  return query.now < known.unshareable_until && is_in_scope(known.unshareable_scope, query);
}

// A request goes unchanged until a response has shown that the key is shareable for requests like it.
bool may_normalize(const CacheSlot* base, const CacheSlot& slot, bool has_credentials,
                   const Cache::Query& query) {
  const wire::Ignored ignored = get_ignored(query);
  if (ignored == wire::Ignored::nothing || base == nullptr || !base->variance) return false;
  const CacheSlot& owner = has_credentials && base->variance->depends_on_credentials() ? slot : *base;
  const Shareability& known = owner.shareability[has_credentials ? 1 : 0];
  // A revalidation serves only those who are already waiting, so a lone request would be changed for nobody.
  if (known.needs_revalidation && (!query.may_join || query.client->joins == 0)) return false;
  return ignored == wire::Ignored::query ? known.shareable_status == 200 : known.shareable_status != 0;
}

void record_shareable(CacheShard& shard, const Flight& flight, const Landing& landing, base::Instant now) {
  const Stored& response = *landing.response;
  const bool has_credentials = !flight.credentials.empty();
  Shareability& own = flight.slot->shareability[has_credentials ? 1 : 0];
  own.unshareable_until = {};
  if (landing.kind == Landing::Kind::shared) own.has_normalized_fetch_failed = false;
  if (!response.variance || (!landing.keep && flight.waiting_workers.empty())) return;
  CacheSlot& base = shard.find_or_add(*flight.slot, {});
  base.variance = response.variance;
  shard.settle(base, now);
  if (!response.scope.is_universal()) return;
  const bool is_per_user = has_credentials && response.variance->depends_on_credentials();
  CacheSlot& owner = is_per_user ? shard.find_or_add(base, response.selector) : base;
  Shareability& known = owner.shareability[has_credentials ? 1 : 0];
  known.shareable_status = response.status;
  known.needs_revalidation = landing.needs_revalidation;
  owner.keep_query_until = response.status == 200 ? base::Instant() : now + normalization_retry_interval;
  shard.settle(owner, now);
}

// The next request with an ignored part goes unchanged.
void forget_shareable_status(CacheShard& shard, const Flight& flight) {
  const size_t index = flight.credentials.empty() ? 0 : 1;
  flight.slot->shareability[index].shareable_status = 0;
  if (CacheSlot* base = shard.find(flight.slot->base_key())) base->shareability[index].shareable_status = 0;
}

// One error may be chance, and must release no herd.
void record_incomplete(CacheShard& shard, const Flight& flight, base::Instant now) {
  Shareability& known = flight.slot->shareability[flight.credentials.empty() ? 0 : 1];
  if (std::exchange(known.has_normalized_fetch_failed, true))
    known.unnormalized_until = now + normalization_retry_interval;
  forget_shareable_status(shard, flight);
}

void record_unshareable(CacheShard& shard, const Flight& flight, const Landing& landing, base::Instant now) {
  Shareability& known = flight.slot->shareability[flight.credentials.empty() ? 0 : 1];
  const bool was_unshareable = now < std::exchange(known.unshareable_until, now + unshareable_memory);
  if (landing.rejected_request) {
    // The origin may reject one client only, which must not stop the collapsing of the others.
    if (!was_unshareable) known.unshareable_scope = {};
    if (!was_unshareable || !known.unshareable_scope.is_universal())
      known.unshareable_scope = known.unshareable_scope.add_sample(*landing.rejected_request);
    return;
  }
  known.unshareable_scope = {};
  if (flight.is_normalized) known.unnormalized_until = now + normalization_retry_interval;
  forget_shareable_status(shard, flight);
}

void keep_response(CacheShard& shard, const Flight& flight, const StoredRef& response, base::Instant now) {
  CacheSlot& slot = response->variance ? shard.find_or_add(*flight.slot, response->selector) : *flight.slot;
  if (slot.stored_by > flight.number) return;
  slot.stored_by = flight.number;
  shard.store(slot, response);
  shard.settle(slot, now);
}

void record_landing(CacheShard& shard, const Flight& flight, Landing& landing, base::Instant now) {
  using Kind = Landing::Kind;
  CacheSlot& slot = *flight.slot;
  if (landing.kind == Kind::moot) return;
  if (landing.kind == Kind::failed) {
    if (!landing.failure->reached_backend) return;
    slot.failure = landing.failure;
    slot.failed_credentials = flight.credentials;
    slot.failed_at = now;
    slot.held_until = landing.hold > 0s ? now + landing.hold : base::Instant();
    return;
  }
  slot.failure = nullptr;
  if (landing.kind == Kind::probed &&
      now < slot.shareability[flight.credentials.empty() ? 0 : 1].unnormalized_until)
    landing.kind = Kind::unshareable;
  // A response of any kind outdates what the flight set out to replace, even if it cannot take its place.
  if (landing.kind != Kind::probed && slot.stored == flight.stale) shard.store(slot, nullptr);
  if (landing.kind == Kind::incomplete) return record_incomplete(shard, flight, now);
  if (landing.kind == Kind::unshareable) return record_unshareable(shard, flight, landing, now);
  record_shareable(shard, flight, landing, now);
  if (landing.kind == Kind::shared && landing.keep) keep_response(shard, flight, landing.response, now);
}

}  // namespace

Cache::Cache() {
  for (size_t i = 0; i < cache_shard_count; ++i) shards_.push_back(std::make_unique<CacheShard>());
}

Cache::~Cache() = default;

void Cache::set_capacity(size_t bytes) {
  capacity_ = bytes;
  evict_to_capacity();
}

// The table inside a shard uses the hash's lowest and highest bits.
CacheShard& Cache::shard_of(uint64_t hash) const { return *shards_[(hash >> 16) % cache_shard_count]; }

Cache::Found Cache::look_up(const Query& query) {
  CacheShard& shard = shard_of(base::TextHash()(query.key));
  const std::lock_guard lock(shard.mutex);
  Place place = locate(shard, query);
  touch_slots(place);
  auto& [base, slot, key, stored] = place;
  const Use use = stored ? stored->freshness.judge(query.now, slot->hits++) : Use::expired;
  if (use == Use::fresh) return {Found::Kind::hit, std::move(stored)};

  const bool is_hit = use != Use::expired || (stored && stored->freshness.usable_on_error(query.now) &&
                                              is_timeout_expected(*slot, query));
  if (is_hit) {
    if (!slot->joinable_flight.expired() || is_failure_held(*slot, query, stored))
      return {Found::Kind::hit, std::move(stored)};
    FlightRef refresh = start_flight(shard, *slot, query, stored, true);
    refresh->is_normalized = get_ignored(query) != wire::Ignored::nothing;
    return {Found::Kind::hit, std::move(stored), std::move(refresh)};
  }
  const auto keeps_query = [&](const CacheSlot* each) {
    return each != nullptr && query.now < each->keep_query_until;
  };
  if (get_ignored(query) == wire::Ignored::query && (keeps_query(base) || keeps_query(slot)))
    return {Found::Kind::keep_query};
  if (slot == nullptr) slot = &shard.add(key, query.key.size(), query.route, query.label());
  return look_up_expired(shard, base, *slot, query, std::move(stored));
}

Cache::Found Cache::look_up_expired(CacheShard& shard, const CacheSlot* base, CacheSlot& slot,
                                    const Query& query, StoredRef stale) {
  if (is_failure_held(slot, query, stale))
    return {.kind = Found::Kind::held, .stored = std::move(stale), .failure = slot.failure};
  const std::string credentials = credentials_of(query.headers);
  const Shareability& known = slot.shareability[credentials.empty() ? 0 : 1];
  if (is_known_unshareable(known, query)) {
    FlightRef flight = start_flight(shard, slot, query, stale, false);
    // Each of these requests would reach a healthy origin too, so an error is held only against its own.
    flight->error_scope = {};
    return {Found::Kind::alone, std::move(stale), std::move(flight)};
  }
  FlightRef flight = query.may_join ? slot.joinable_flight.lock() : nullptr;
  if (!flight) {
    flight = start_flight(shard, slot, query, stale, query.may_join);
    flight->is_normalized = may_normalize(base, slot, !credentials.empty(), query);
    if (query.client != nullptr && (base == nullptr || !base->variance))
      flight->join_deadline = query.now + max_wait_for_other_credentials;
    return {query.may_join ? Found::Kind::leads : Found::Kind::alone, std::move(stale), std::move(flight)};
  }
  const bool has_deadline = flight->join_deadline && flight->credentials != credentials;
  if (has_deadline && query.now >= *flight->join_deadline) {
    // Requests with equal credentials still share a fetch. No selector has a line that starts with "=".
    return look_up_expired(shard, base, shard.find_or_add(slot, "\n=" + credentials), query,
                           std::move(stale));
  }
  ++flight->interest;
  if (!std::ranges::contains(flight->waiting_workers, query.worker))
    flight->waiting_workers.push_back(query.worker);
  return {.kind = Found::Kind::joined,
          .stored = std::move(stale),
          .flight = std::move(flight),
          .has_deadline = has_deadline};
}

StoredRef Cache::peek(const Query& query) {
  CacheShard& shard = shard_of(base::TextHash()(query.key));
  const std::lock_guard lock(shard.mutex);
  Place place = locate(shard, query);
  if (!place.stored || query.now >= place.stored->freshness.fresh_until()) return nullptr;
  touch_slots(place);
  return std::move(place.stored);
}

FlightRef Cache::start_flight(CacheShard& shard, CacheSlot& slot, const Query& query, StoredRef stale,
                              bool joinable) {
  auto flight = std::make_shared<Flight>();
  flight->slot = slot.shared_from_this();
  flight->shard = &shard;
  flight->number = next_number_++;
  flight->home = query.worker;
  flight->credentials = credentials_of(query.headers);
  flight->stale = std::move(stale);
  if (slot.has_recent_failure(query.now)) {
    flight->error_scope = slot.failure->scope;
  } else if (slot.stored) {
    flight->error_scope = slot.stored->scope;
  }
  shard.begin_flight(slot);
  if (joinable) slot.joinable_flight = flight;
  return flight;
}

std::vector<size_t> Cache::land(Flight& flight, Landing& landing, base::Instant now) {
  CacheShard& shard = *flight.shard;
  std::unique_lock lock(shard.mutex);
  const size_t bytes_before = shard.bytes;
  CacheSlot& slot = *flight.slot;
  if (slot.joinable_flight.lock().get() == &flight) slot.joinable_flight.reset();
  if (landing.response && was_purged(*landing.response, flight.number)) landing.kind = Landing::Kind::moot;
  if (slot.attached) {
    record_landing(shard, flight, landing, now);
    --slot.flight_count;
    shard.settle(slot, now);
  }
  std::vector<size_t> workers = std::move(flight.waiting_workers);
  flight.slot.reset();
  const bool grew = shard.bytes > bytes_before;
  lock.unlock();
  if (grew) evict_to_capacity();
  return workers;
}

bool Cache::was_purged(const Stored& response, uint64_t flight_number) {
  if (response.tags.empty()) return false;
  const std::lock_guard lock(purged_tags_mutex_);
  return flight_number < forgotten_purges_until_ ||
         std::ranges::any_of(
             response.tags,
             [&](const std::string& tag) {
               const auto purged = purged_tags_.find(tag);
               return purged != purged_tags_.end() && purged->second > flight_number;
             });
}

// Shards have no budgets of their own, so that one large object or one busy URL can use the whole cache.
void Cache::evict_to_capacity() {
  while (true) {
    size_t total = 0;
    CacheShard* fullest = shards_.front().get();
    for (const auto& shard : shards_) {
      total += shard->bytes;
      if (shard->bytes > fullest->bytes) fullest = shard.get();
    }
    if (total <= capacity_) return;
    const std::lock_guard lock(fullest->mutex);
    fullest->evict_one();
  }
}

size_t Cache::purge(std::span<const Match> matches) {
  size_t dropped = 0;
  for (const auto& shard : shards_) {
    const std::lock_guard lock(shard->mutex);
    for (const Match& match : matches) dropped += shard->purge(match);
  }
  return dropped;
}

size_t Cache::purge_tag(const std::string& tag) {
  {
    const std::lock_guard lock(purged_tags_mutex_);
    if (purged_tags_.size() == max_purged_tags) {
      purged_tags_.clear();
      forgotten_purges_until_ = next_number_++;
    }
    purged_tags_[tag] = next_number_++;
  }
  const Match match{tag_label(tag)};
  return purge({&match, 1});
}

Cache::Usage Cache::usage() const {
  Usage usage;
  for (const auto& shard : shards_) {
    usage.bytes += shard->bytes;
    usage.entries += shard->entries;
    usage.evictions += shard->evictions;
  }
  return usage;
}

}  // namespace stockade::gateway
