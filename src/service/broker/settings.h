#pragma once

#include <map>
#include <set>
#include <string>

#include "base/text.h"
#include "net/address.h"
#include "queue/definition.h"

namespace stockade::service {

struct StoreSettings {
  std::string url = "sqlite:stockade.db";
  // Sends are refused while messages take more than this, or while the disk has less than `min_free_bytes`.
  uint64_t max_bytes = 64 * base::gib;
  uint64_t min_free_bytes = 128 * base::mib;
  size_t cache_bytes = 32 * base::mib;        // Of bodies.
  size_t max_pending_bytes = 64 * base::mib;  // Of sends that wait for the disk.
  uint64_t max_messages = 50'000'000;         // Each takes about 80 bytes of memory.
  size_t max_queues = 100'000;

  bool is_postgres() const { return url.starts_with("postgres://") || url.starts_with("postgresql://"); }
  bool operator==(const StoreSettings&) const = default;
};

// This node among those that share a store on PostgreSQL.
struct NodeSettings {
  net::Address listen = net::Address::parse("127.0.0.1:0").value_or(net::Address{});
  std::string advertise;  // The host and port at which other nodes reach it, if not `listen`.
  std::string secret;
  base::Duration lease = 3s;

  bool operator==(const NodeSettings&) const = default;
};

// "events-dlq" for "events", and "orders-dlq.fifo" for "orders.fifo".
std::string default_dead_letter(std::string name);

struct BrokerSettings {
  StoreSettings store;
  NodeSettings node;
  // Made if they are missing, as are the dead-letter queues that they name.
  std::map<std::string, queue::QueueSettings> queues;

  // Those of `queues` that only a drain declares. The file states no settings for them.
  std::set<std::string> implicit_queues;

  // Declares `name` if the file does not, and gives it the dead-letter queue "<name>-dlq" if it has none.
  void declare_drained(const std::string& name);

  // `queues`, and the dead-letter queues that they name.
  std::map<std::string, queue::QueueSettings> declared() const;

  bool operator==(const BrokerSettings&) const = default;
};

}  // namespace stockade::service
