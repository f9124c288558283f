#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/metrics.h"
#include "base/url.h"
#include "net/address.h"
#include "net/load_balancer.h"
#include "net/loop.h"
#include "net/tls.h"

namespace stockade::net {

struct DestinationOptions {
  std::string log_name;                    // If it is empty, ejections are not logged.
  base::Duration connect_timeout = 24h;    // For TCP and TLS together. A request's own timeout applies too.
  size_t max_private_connections = 1'000;  // Idle ones, on each loop.
};

// The servers behind one or more http(s) URLs. Thread-safe, and shared by the clients on every loop.
// Names are resolved off the loops, and again when the answer is 10 s old or a server is ejected.
class Destination : public std::enable_shared_from_this<Destination> {
 public:
  struct Server : LoadBalancer::Member {
    Address address;
    base::Url url;
    TlsContext tls;  // Null for http.
  };
  using ServerRef = std::shared_ptr<Server>;

  static base::Result<std::shared_ptr<Destination>> make(std::vector<base::Url> urls,
                                                         const TlsTrust& trust = {},
                                                         DestinationOptions options = {});

  // LoadBalancer documents these three. pick() returns null if no server is left.
  ServerRef pick(base::Instant now, const std::vector<ServerRef>& excluded,
                 const std::vector<ServerRef>& failed);
  bool has_alternative(const std::vector<ServerRef>& failed) const;
  void record_observation(const ServerRef& server, const LoadBalancer::Observation& observation,
                          base::Instant now);

  size_t server_count() const { return server_count_; }
  // Those known now. It starts a lookup if one is due.
  std::vector<ServerRef> get_servers(base::Instant now);

  // Posts `task` to `loop` when the next lookup ends, unless forget(owner) comes first.
  void after_lookup(const void* owner, Loop& loop, Task task);
  void forget(const void* owner);
  std::string lookup_failure() const;

  const DestinationOptions& get_options() const { return options_; }
  void report(base::MetricGroup& group) const;

  // The pools of all loops keep these.
  std::atomic<size_t> private_connection_count = 0;
  std::atomic<uint64_t> private_connection_evictions = 0;

 private:
  struct Waiter {
    const void* owner;
    Loop* loop;
    Task task;
  };

  void start_lookup();
  void look_up();

  std::vector<base::Url> urls_;
  TlsContext tls_;
  DestinationOptions options_;
  bool has_names_ = false;
  std::atomic<size_t> server_count_ = 0;

  mutable std::mutex mutex_;        // Guards all below.
  std::vector<ServerRef> servers_;  // In the balancer's order.
  LoadBalancer balancer_;
  uint64_t ejection_count_ = 0;
  base::Instant next_lookup_;
  bool looking_up_ = false;
  std::string lookup_failure_;
  std::vector<Waiter> waiters_;
};

}  // namespace stockade::net
