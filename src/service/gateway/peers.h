#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "net/loop.h"
#include "service/gateway/purge.h"
#include "service/gateway/stored.h"

namespace stockade::backend {
class Backend;
}

namespace stockade::gateway {

struct AdmissionSettings;

// What a response's Freshness is made from.
struct Terms {
  policy::Lifetime lifetime;
  base::Duration fetch_time{};
  bool keep = false;
};

// The right to fetch a key for every node. Call one of its three functions, once. If it is destroyed without
// that, another node takes the fetch over.
class Claim {
 public:
  virtual ~Claim() = default;

  virtual uint64_t version() const = 0;

  virtual void share(StoredRef response, const Terms& terms) = 0;
  virtual void fail(FailureRef failure) = 0;
  // Each of the others needs a fetch of its own.
  virtual void decline() = 0;
};

// A fetch that this node is about to make.
struct Inquiry {
  const backend::Backend* backend = nullptr;  // Only compared.
  uint64_t route = 0;
  std::string key;       // The same on every node.
  std::string selector;  // As far as this node knows what the key varies on.
  std::string label;
  base::HeaderBlock headers;
  StoredRef stale;
  base::Instant not_before = base::Instant::min();     // A fetch that began earlier will not do.
  bool requires_new_fetch = false;                     // Nor will one that is already running.
  base::Instant wait_deadline = base::Instant::max();  // From then on, fetch alone rather than wait.
};

// Another node's answer, which fits the inquiry; or its failure; or the claim. With none, fetch alone.
struct Advice {
  std::shared_ptr<Stored> response;  // It has no freshness yet.
  Terms terms;
  FailureRef failure;
  std::unique_ptr<Claim> claim;
};

// What a token bucket said.
struct Ruling {
  bool admitted = false;
  double left = 0;
  base::Duration until_next{};
};

// The token buckets of one [admission] table, on all nodes together. Thread-safe.
class SharedBuckets {
 public:
  virtual ~SharedBuckets() = default;

  // Nothing if there may be a token, but this node has used up its credit and must ask.
  virtual std::optional<Ruling> take(std::string_view client, base::Instant now) = 0;
  // `done` runs on `loop`, soon, and never inside this call.
  virtual void ask(std::string_view client, net::Loop& loop, std::move_only_function<void(Ruling)> done) = 0;

  virtual size_t size() const = 0;
};

// The other nodes of a cluster, as the gateway sees them. A single node has none. Thread-safe.
class Peers {
 public:
  virtual ~Peers() = default;

  // Tables with the same `scope` share their buckets.
  virtual std::shared_ptr<SharedBuckets> share_buckets(std::string scope,
                                                       const AdmissionSettings& settings) = 0;

  // `done` runs on `loop`, never inside this call.
  virtual void inquire(Inquiry inquiry, net::Loop& loop, std::move_only_function<void(Advice)> done) = 0;

  // Every later inquiry is judged with these in mind.
  virtual void announce(std::span<const Purge> purges) = 0;
  // Runs `then` on `loop` once the other nodes have applied all that was announced, or after a second at
  // most.
  virtual void after_purges(net::Loop& loop, net::Task then) = 0;

  // False while this node may be missing others' purges. It turns false before the cache is emptied.
  virtual bool hears_purges() const = 0;
};

}  // namespace stockade::gateway
