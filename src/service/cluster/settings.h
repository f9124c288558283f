#pragma once

#include <optional>
#include <string>

#include "backend/valkey/endpoint.h"
#include "net/address.h"

namespace stockade::cluster {

// How this node works with others. Either half may be used without the other. Changing it takes a restart.
struct ClusterSettings {
  std::string secret;  // Empty only on a single node.

  // Queues: where other nodes forward calls to this one.
  std::optional<net::Address> listen;

  // Reads: budgets, buckets, fills and invalidations.
  std::optional<valkey::Endpoint> valkey;
  size_t max_nodes = 1;

  bool operator==(const ClusterSettings&) const = default;
};

}  // namespace stockade::cluster
