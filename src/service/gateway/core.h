#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "base/metrics.h"
#include "net/http_client.h"
#include "policy/heavy_hitters.h"
#include "service/gateway/cache.h"
#include "service/gateway/client.h"
#include "service/gateway/peers.h"

namespace stockade::net {
class Tunnel;
}
namespace stockade::service {
class Broker;
}

namespace stockade::gateway {

struct Core;
class RouteTable;

// A client that waits for somebody else's flight.
struct Joiner {
  Client client;
  StoredRef stale;
  bool is_plain = false;            // It has no credentials, conditions or range.
  bool has_deadline = false;        // It leaves when its party's timer fires.
  bool joined_before_seal = false;  // See Flight::is_sealed.
};

// One loop's waiters for one flight.
struct Party {
  std::deque<Joiner> joiners;
  std::unique_ptr<net::Timer> deadline_timer;
};

// A place among `max_streams`.
struct CloseStream {
  void operator()(std::atomic<size_t>* open) const { --*open; }
};
using StreamSlot = std::unique_ptr<std::atomic<size_t>, CloseStream>;

// The gateway's state on one loop. All of it belongs to that loop, except where it says otherwise.
struct Worker {
  Worker(Core& core, net::Loop& loop, size_t index);
  ~Worker();

  net::HttpClient& http_client(const std::shared_ptr<net::Destination>& destination);
  void count_busiest(const Client& client);
  void switch_to(std::shared_ptr<const RouteTable> next);

  Core& core;
  net::Loop& loop;
  const size_t index;
  std::shared_ptr<const RouteTable> table;  // Null once the gateway has stopped.

  std::unordered_map<FlightRef, Party> parties;
  std::unordered_map<std::shared_ptr<net::Destination>, net::HttpClient> http_clients;
  std::list<std::unique_ptr<net::Tunnel>> tunnels;

  base::Instant sample_period_end;
  size_t sampled_in_period = 0;

  // Any thread may read these.
  base::Histogram latencies;
  std::mutex busiest_mutex;
  policy::HeavyHitters busiest_paths;
  policy::HeavyHitters busiest_clients;
};

// What the gateway's routes share. Each route keeps it alive, so that a late reply finds it.
struct Core : std::enable_shared_from_this<Core> {
  struct Counters {
    base::Counter requests, cache_hits, collapsed, stale, refreshes, held, rejected, rate_limited, shed,
        purged;
  };

  Core(const net::Loops& loops, service::Broker* broker, std::shared_ptr<Peers> peers);

  // The calling loop's.
  Worker& worker();

  std::shared_ptr<const RouteTable> table() const;
  // On every node. Both return the number of responses dropped on this one.
  size_t purge(std::span<const Purge> purges);
  size_t purge_here(std::span<const Purge> purges);
  // Null when `max_streams` are open.
  StreamSlot open_stream(size_t max_streams);

  service::Broker* const broker;
  const std::shared_ptr<Peers> peers;  // Null on a single node.
  std::deque<Worker> workers;
  Cache cache;
  Counters counters;
  std::atomic<size_t> waiters = 0;
  std::atomic<size_t> streams = 0;
  std::atomic<uint64_t> next_route_id = 1;

  mutable std::mutex mutex;  // Guards these two.
  std::shared_ptr<const RouteTable> current_table;
  uint64_t retired_operations = 0;  // Of backends that a reload removed.
};

}  // namespace stockade::gateway
