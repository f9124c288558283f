#pragma once

// Which nodes are alive, which queues there are, and who owns each.
//
// A node is alive while its lease has not run out by PostgreSQL's clock. A queue can be claimed unless
// another live node owns it, and each claim raises its fencing number.

#include <map>
#include <vector>

#include "journal/journal.h"
#include "journal/postgres_session.h"
#include "queue/definition.h"

namespace stockade::journal {

using NodeId = uint64_t;  // Drawn at each start. 0 is nobody.

struct Membership {
  uint64_t catalog_version = 0;
  std::map<NodeId, std::string> addresses;  // Of the live nodes.

  bool operator==(const Membership&) const = default;
};

struct CatalogEntry {
  uint64_t identity = 0;
  std::string companions;  // Definition::companions().
  NodeId owner = 0;
};
using Catalog = std::map<std::string, CatalogEntry, std::less<>>;

struct Claim {
  base::Result<std::string> definition;
  uint64_t fence = 0;
};

class PostgresCatalog {
 public:
  // The session outlives it.
  PostgresCatalog(PostgresSession& session, NodeId self) : session_(session), self_(Value::bigint(self)) {}

  // A node with an empty `address` is standalone: it can share the store with no other. Returns false, and
  // grants no lease, while a live node conflicts with this one for that reason.
  base::Result<bool> renew_lease(std::string_view address, base::Duration length);
  // When the other nodes' leases end, as text that changes with each renewal.
  base::Result<std::string> read_lease_expiry();
  // Ends the lease now, which frees every queue of this node's.
  base::Result<> leave();

  base::Result<Membership> read_membership();
  base::Result<Catalog> read_catalog();

  // Returns how many of them are new. A name that is taken keeps its queue.
  base::Result<size_t> create(const std::vector<queue::Definition>& definitions);
  // Returns those that it got.
  base::Result<std::vector<Claim>> claim(const std::vector<uint64_t>& identities);
  base::Result<> release(const std::vector<uint64_t>& identities);

 private:
  PostgresSession& session_;
  const Value self_;
};

struct Copied {
  size_t queues = 0;
  uint64_t bytes = 0;
};

// Copies every queue of `source`, in one transaction. It is refused if any of their names is taken.
base::Result<Copied> copy_to_postgres(Journal& source, const std::string& url);

}  // namespace stockade::journal
