#pragma once

// One node's view of who owns each queue, and who should.
//
// Queues that move messages to one another form a family, which one node owns, so that a move is one commit.
// A family goes to the live node that scores highest with it (rendezvous hashing). Every node works out the
// same answer, and a node that comes or goes moves only its own share.

#include <map>

#include "journal/postgres_catalog.h"

namespace stockade::service {

struct Directory {
  struct Entry : journal::CatalogEntry {
    journal::NodeId wanted = 0;
  };

  Directory() = default;
  Directory(journal::Membership live, const journal::Catalog& catalog);

  bool is_alive(journal::NodeId node) const { return membership.addresses.contains(node); }
  // Where calls for it should go. 0 if no node is alive.
  journal::NodeId route(const Entry& entry) const {
    return is_alive(entry.owner) ? entry.owner : entry.wanted;
  }

  journal::Membership membership;
  std::map<std::string, Entry, std::less<>> queues;
};

}  // namespace stockade::service
