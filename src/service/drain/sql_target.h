#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "backend/sql/sql_backend.h"
#include "service/drain/ledger.h"
#include "service/drain/plan.h"
#include "service/drain/source.h"

namespace stockade::drain {

// What the batches of one SQL drain share: the database, the plan and the ledger. Thread-safe. Calls that
// take a permit block.
class SqlTarget {
 public:
  SqlTarget(DrainSettings settings, std::shared_ptr<backend::SqlBackend> backend);

  backend::SqlBackend& backend() const { return *backend_; }
  bool fifo() const { return settings_.fifo(); }
  // Rows of a table may change places, unless they come from a FIFO queue.
  bool keeps_order() const { return fifo() || settings_.table.empty(); }
  // Empty for a table.
  const std::string& get_statement() const { return settings_.sql; }
  // Absent if `exactly_once` is off.
  const std::optional<Ledger>& ledger() const { return ledger_; }

  // The last plan that was loaded, or else a new one.
  backend::SqlResult<PlanRef> plan(backend::Permit& permit);
  // Reads the schema, and creates the ledger if it is missing.
  backend::SqlResult<PlanRef> reload(backend::Permit& permit);
  // As reload, but it first asks, at far less cost, whether `plan` is still right.
  backend::SqlResult<PlanRef> confirm(const PlanRef& plan, backend::Permit& permit);
  // As reload, but it leaves the database as it was.
  backend::SqlResult<PlanRef> rehearse(backend::Permit& permit) const;

  void note_source(const SourceStatus& status);
  // Before each batch that has messages.
  backend::SqlResult<> register_source_if_due(backend::Permit& permit);
  // After each batch that nothing stopped.
  void compact_ledger_if_due(backend::Permit& permit);

 private:
  backend::SqlResult<PlanRef> examine(backend::SqlTransaction& transaction) const;
  backend::SqlResult<> ensure_ledger(backend::SqlTransaction& transaction) const;

  const DrainSettings settings_;
  const std::shared_ptr<backend::SqlBackend> backend_;
  std::optional<Ledger> ledger_;

  std::mutex mutex_;  // Guards all below.
  PlanRef plan_;
  bool source_is_well_ = true;
  std::string source_identity_;
  base::Instant next_registration_;
  std::optional<base::Instant> last_well_;
  base::Instant caught_up_at_;
  base::Instant next_compaction_;
};

}  // namespace stockade::drain
