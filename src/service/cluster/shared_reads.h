#pragma once

#include <memory>
#include <span>

#include "backend/registry.h"
#include "base/metrics.h"
#include "service/cluster/settings.h"

namespace stockade::gateway {
class Gateway;
class Peers;
}  // namespace stockade::gateway

namespace stockade::cluster {

// Makes the gateways and budgets of several nodes act as one, through Valkey. It starts whether or not Valkey
// is up. Call it from outside the loops, except report().
class SharedReads {
 public:
  // `settings` must name a Valkey.
  explicit SharedReads(const ClusterSettings& settings);
  // Destroy the gateway first. It hands back what this node has borrowed, and sends its last purges.
  ~SharedReads();

  std::shared_ptr<gateway::Peers> peers() const;

  // Call it when the backends have been applied, before anything uses a new one.
  void apply(std::span<const backend::BackendSettings> settings, const backend::Backends& backends);
  // Call it when routes have been applied.
  void attach(const gateway::Gateway& gateway);

  // Waits, briefly, until Valkey has answered or failed to, so that a node's first requests are shared too.
  void await_contact() const;

  // From any thread.
  void report(base::Report& report) const;

 private:
  class Node;

  std::shared_ptr<Node> node_;
};

}  // namespace stockade::cluster
