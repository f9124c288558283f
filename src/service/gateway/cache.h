#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>

#include "backend/budget.h"
#include "service/gateway/stored.h"

namespace stockade::gateway {

struct CacheShard;
struct CacheSlot;

// One fetch for one key. It belongs to the gateway, and outlives any client that started it.
struct Flight {
  // Guarded by the shard's lock.
  std::shared_ptr<CacheSlot> slot;
  std::vector<size_t> waiting_workers;

  // Set before anybody else can see the flight.
  CacheShard* shard = nullptr;
  uint64_t number = 0;      // Later flights and purges have higher ones.
  size_t home = 0;          // The worker that runs it.
  std::string credentials;  // Of the request that it sends, as a selector.
  StoredRef stale;          // What it may revalidate.
  ErrorScope error_scope;   // Of the errors that directly preceded it. Then it belongs to the home worker.
  // Set if nothing was known about what the key varies on. Requests with other credentials wait until then.
  std::optional<base::Instant> join_deadline;
  bool is_normalized = false;  // Its request goes without the parts that the key leaves out.

  // Set before the statement of a SQL read that allows no staleness is sent. Its result is not for those who
  // join later: they are the group that the next flight serves.
  std::atomic<bool> is_sealed = false;
  std::atomic<size_t> interest = 1;  // Clients that still want it. A refresh counts as one that never leaves.
  backend::Ticket ticket;            // Belongs to the home worker.
};

using FlightRef = std::shared_ptr<Flight>;

// How a flight ended.
struct Landing {
  enum class Kind {
    shared,       // `response` may go to others.
    probed,       // `response`, with no body, would be shared but for the parts that the key leaves out.
    unshareable,  // Each waiter needs a fetch of its own, and so will others for a while.
    incomplete,   // A normalized request got an error, perhaps for lack of an ignored part.
    failed,       // With `failure`.
    moot,         // It shows nothing: it was withdrawn, or overtaken by a purge. Waiters start again.
  };

  Kind kind = Kind::moot;
  StoredRef response;
  bool keep = false;                // Store the response.
  bool needs_revalidation = false;  // No later request can have the response without one.
  // Waiters that arrived before this may have it. Now and later for a fresh response; the sending of the
  // request for one that was only revalidated, or of a statement that allows no staleness.
  base::Instant good_for_arrivals_until = base::Instant::max();
  bool waiters_go_alone = false;  // Those who cannot have it gain nothing by joining another flight.
  std::optional<RequestTraits> rejected_request;  // Set if what is unshareable is an error status.
  FailureRef failure;
  base::Duration hold{};  // How long the failure stands in for new fetches.
};

// Stored responses and fetches in progress, in one table, so that a request finds either under one lock.
// It reads no clock and posts nothing. Thread-safe.
//
// A key's slot holds its response for requests with an empty selector, and remembers the last Variance seen.
// Each other variant has a slot of its own, under the key and the selector, so a million users of one URL
// cost no more than a million URLs. A purge finds slots by their labels. It detaches them: their flights land
// for those who had joined, and store nothing.
class Cache {
 public:
  struct Query {
    std::string_view key;
    base::Headers headers;                    // Normalized.
    const Client* client = nullptr;           // Without one, no response, failure or wait is restricted.
    const backend::Budget* budget = nullptr;  // Asked only when a stale response could stand in.
    bool has_route_timed_out = false;         // The route's latest fetch, for any key, timed out.
    uint64_t route = 0;
    std::function<std::string()> label;  // Called when a slot is made.
    size_t worker = 0;
    bool may_join = true;
    base::Instant now;
  };

  struct Found {
    enum class Kind {
      hit,         // Send `stored`. If there is a `flight` too, run it as a refresh.
      held,        // The last fetch has only just failed: send `failure`, or `stored` if it may stand in.
      joined,      // Wait for `flight`: this worker will be told when it lands.
      leads,       // Run `flight`, which others may join.
      alone,       // Run `flight`, which nobody will join.
      keep_query,  // Ask again, with the whole query in the key.
    };

    Kind kind;
    StoredRef stored;  // Stale, if anything, unless this is a hit.
    FlightRef flight;
    FailureRef failure;
    bool has_deadline = false;  // Once joined, wait only until the flight's `join_deadline`.
  };

  struct Match {
    std::string label;
    bool is_prefix = false;
    std::optional<uint64_t> route;
  };

  struct Usage {
    size_t bytes = 0;
    size_t entries = 0;
    uint64_t evictions = 0;
  };

  Cache();
  ~Cache();

  void set_capacity(size_t bytes);

  Found look_up(const Query& query);
  // A fresh response, if there is one. It starts nothing, and only a hit counts as a use of the key.
  StoredRef peek(const Query& query);

  // Every flight lands exactly once. Returns the workers that have waiters. `landing` may turn moot.
  std::vector<size_t> land(Flight& flight, Landing& landing, base::Instant now);

  // Both return the number of responses dropped.
  size_t purge(std::span<const Match> matches);
  size_t purge_tag(const std::string& tag);

  Usage usage() const;

 private:
  CacheShard& shard_of(uint64_t hash) const;
  Found look_up_expired(CacheShard& shard, const CacheSlot* base, CacheSlot& slot, const Query& query,
                        StoredRef stale);
  FlightRef start_flight(CacheShard& shard, CacheSlot& slot, const Query& query, StoredRef stale,
                         bool joinable);
  bool was_purged(const Stored& response, uint64_t flight_number);
  void evict_to_capacity();

  std::vector<std::unique_ptr<CacheShard>> shards_;
  std::atomic<size_t> capacity_ = 0;
  std::atomic<uint64_t> next_number_ = 1;

  // A flight learns its tags only as it lands, so it checks them against the latest purges.
  std::mutex purged_tags_mutex_;  // Guards these two. Taken inside a shard's lock, if both are.
  std::unordered_map<std::string, uint64_t> purged_tags_;
  uint64_t forgotten_purges_until_ = 0;
};

}  // namespace stockade::gateway
