#pragma once

#include <memory>
#include <span>

#include "backend/registry.h"
#include "net/http_server.h"
#include "policy/heavy_hitters.h"
#include "service/gateway/purge.h"
#include "service/gateway/settings.h"

namespace stockade::service {
class Broker;
}

namespace stockade::gateway {

struct Core;
class Peers;
class RouteTable;

// The front door: admits each request, finds its route, and hands it over.
// Call it from outside the loops, except where it says otherwise.
class Gateway final : public net::Handler {
 public:
  using Prepared = std::shared_ptr<const RouteTable>;

  struct Busiest {
    std::vector<policy::HeavyHitters::Entry> paths;  // Without their queries, which may hold secrets.
    std::vector<policy::HeavyHitters::Entry> clients;
  };

  // It has no routes until apply(). `broker` may be null if no route will name a queue. A single node has no
  // `peers`.
  Gateway(const net::Loops& loops, service::Broker* broker, std::shared_ptr<Peers> peers = nullptr);
  // Drops the requests that are still in hand. Close the listener first.
  ~Gateway() override;

  // To start or reload: prepare, which changes nothing, then apply. An unchanged route keeps what it stored.
  base::Result<Prepared> prepare(const GatewaySettings& settings, const backend::Backends& backends) const;
  void apply(Prepared table);

  // These three may be called from any thread. purge() returns the number of responses dropped; once it has
  // returned, no new request sees them or joins a fetch that began before it.
  size_t purge(std::span<const Purge> purges);
  // By requests in about the last 10 s, estimated from a sample.
  Busiest busiest(size_t count) const;
  void report(base::Report& report) const;

  // For the peers, who bring purges to it.
  std::weak_ptr<Core> core() const { return core_; }

  void handle(net::Exchange exchange) override;
  uint64_t admit_body(net::Exchange& exchange) override;
  void refuse(net::Exchange exchange, int status, std::string_view reason) override;
  void on_answered(const net::Request& request, const net::Answered& answered) override;

 private:
  std::shared_ptr<Core> core_;
};

}  // namespace stockade::gateway
