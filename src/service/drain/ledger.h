#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/sql/transaction.h"
#include "service/drain/delivery.h"
#include "service/drain/settings.h"

namespace stockade::drain {

// The SQL for a table, in the sink's own database, of the messages that have been applied.
//
// Each transaction begins by claiming its messages there, and a constraint refuses a claim that overlaps
// another, waiting for it if it is still uncommitted. So a message is applied once whatever became of an
// earlier attempt, even one that a dead process left running, and nothing need be remembered here.
//
// Messages of our own queues are recorded as ranges of sequences within an epoch, and remote ones by id.
// Ranges are never forgotten, since a backup of any age may bring their messages back. Adjacent ones are
// merged, which leaves a row for each epoch and one for each gap, such as a dead letter leaves.
//
// Ids are recorded under their queue's name, so that they conflict however its URL is spelled. Queues of the
// same name therefore share their records, and each has a registration row, whose `message_id` is the name
// and whose `queue` is its identity.
class Ledger {
 public:
  using Messages = std::span<const Delivery* const>;
  static constexpr uint64_t max_compacted_rows = 10'000;

  Ledger(const DrainSettings& settings, backend::BackendKind engine);

  std::string_view table() const;
  std::vector<backend::SqlStatement> definition() const;
  // The definition and the grants, for an operator to run.
  std::string instructions(std::string_view role) const;
  // These fail unless the table is there for us to use, and change nothing.
  std::vector<backend::SqlStatement> trial() const;

  // Adds or renews a remote queue's registration, which protects the ids claimed within the next window.
  std::vector<backend::SqlStatement> register_source(const std::string& identity) const;
  // Fails with a conflict if any of the messages is recorded.
  backend::SqlStatement claim(Messages messages) const;
  static bool is_claim_conflict(const backend::SqlError& error);
  // Gives the index of each message that is recorded.
  backend::SqlStatement find(Messages messages) const;
  // Merges adjacent ranges, or deletes this queue's ids that are past the window. Until the drain has
  // `caught_up` with a remote queue, or while another queue of its name is registered, an id must outlast the
  // longest retention too. Returns how many rows it took, which is at most `max_compacted_rows`.
  backend::SqlResult<uint64_t> compact(backend::SqlTransaction& transaction, bool caught_up) const;

 private:
  backend::SqlStatement insert_ranges(backend::SqlValue ranges) const;
  backend::SqlResult<uint64_t> prune_ids(backend::SqlTransaction& transaction, bool caught_up) const;
  backend::SqlResult<uint64_t> merge_ranges(backend::SqlTransaction& transaction) const;
  std::string from_now(std::chrono::seconds offset) const;

  std::string queue_;
  std::chrono::seconds window_;
  bool by_id_;
  bool sqlite_;
};

}  // namespace stockade::drain
