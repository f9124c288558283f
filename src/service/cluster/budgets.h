#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "backend/registry.h"
#include "service/cluster/link.h"

namespace stockade::cluster {

// Holds each backend to this node's floor of its `max_concurrency` and `rate`, and to what the node has
// borrowed beyond that. Nodes know a backend by its name. It belongs to valkey_loop().
class Budgets {
 public:
  explicit Budgets(Link& link) : link_(link) {}

  void apply(std::span<const backend::BackendSettings> settings, const backend::Backends& backends);
  void tick(base::Instant now);

  // Falls back to the floors for good, and returns what is not in use.
  void leave();

  size_t borrowed_permits() const;
  // For health: why a pool lends nothing. Empty if all of them lend, or are about to.
  std::string get_problem() const;

 private:
  struct Loan;

  void renew(const std::shared_ptr<Loan>& loan, base::Instant now);

  Link& link_;
  std::map<std::string, std::shared_ptr<Loan>> loans_;  // By their keys in Valkey.
  bool leaving_ = false;
};

}  // namespace stockade::cluster
