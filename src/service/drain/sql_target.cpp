#include "service/drain/sql_target.h"

#include "service/drain/catalog.h"

namespace stockade::drain {

using backend::SqlResult;
using backend::SqlStatement;

SqlTarget::SqlTarget(DrainSettings settings, std::shared_ptr<backend::SqlBackend> backend)
    : settings_(std::move(settings)), backend_(std::move(backend)) {
  if (settings_.exactly_once) ledger_.emplace(settings_, backend_->kind());
}

SqlResult<PlanRef> SqlTarget::plan(backend::Permit& permit) {
  if (const std::lock_guard lock(mutex_); plan_) return plan_;
  return reload(permit);
}

SqlResult<PlanRef> SqlTarget::reload(backend::Permit& permit) {
  const auto transaction = backend_->begin(permit);
  if (!transaction) return std::unexpected(transaction.error());
  SqlResult<PlanRef> plan = examine(**transaction);
  if (plan) {
    if (auto committed = (*transaction)->commit(); !committed) return std::unexpected(committed.error());
  }
  const std::lock_guard lock(mutex_);
  plan_ = plan.value_or(nullptr);
  return plan;
}

SqlResult<PlanRef> SqlTarget::confirm(const PlanRef& plan, backend::Permit& permit) {
  if (plan->version_query) {
    const auto transaction = backend_->begin(permit);
    if (!transaction) return std::unexpected(transaction.error());
    const auto version = (*transaction)->run_one(*plan->version_query);
    if (version && version->rows[0][0] == plan->version) return plan;
  }
  return reload(permit);
}

SqlResult<PlanRef> SqlTarget::rehearse(backend::Permit& permit) const {
  const auto transaction = backend_->begin(permit);
  if (!transaction) return std::unexpected(transaction.error());
  return examine(**transaction);
}

SqlResult<PlanRef> SqlTarget::examine(backend::SqlTransaction& transaction) const {
  if (ledger_) {
    if (auto usable = ensure_ledger(transaction); !usable) return std::unexpected(usable.error());
  }
  return settings_.table.empty() ? plan_statement(settings_, backend_->kind(), transaction)
                                 : plan_table(settings_, backend_->kind(), transaction);
}

SqlResult<> SqlTarget::ensure_ledger(backend::SqlTransaction& transaction) const {
  const bool sqlite = backend_->kind() == backend::BackendKind::sqlite;
  const auto found = transaction.run_one({sqlite ? "select count(*), '' from sqlite_schema where name = $1"
                                                 : "select count(to_regclass($1)), current_user",
                                          {text_value(std::string(ledger_->table()))}});
  if (!found) return std::unexpected(found.error());

  std::vector<SqlStatement> statements = ledger_->trial();
  if (found->rows[0][0] == "0") {
    statements.clear();
    // Two drains that create it at once would collide, `if not exists` notwithstanding.
    if (!sqlite) statements.emplace_back().sql = "select pg_advisory_xact_lock(hashtext('stockade'))";
    for (SqlStatement& statement : ledger_->definition()) statements.push_back(std::move(statement));
  }
  const auto done = transaction.run(statements);
  if (done) return {};
  if (done.error().fault != backend::SqlFault::setup) return std::unexpected(done.error());
  return setup_fault(fmt::format("cannot use table {}, which records what has been applied: {}. Run: {}",
                                 ledger_->table(), done.error().message,
                                 ledger_->instructions(quote_identifier(found->rows[0][1].value_or("")))));
}

void SqlTarget::note_source(const SourceStatus& status) {
  const std::lock_guard lock(mutex_);
  source_is_well_ = status.problem.empty();
  source_identity_ = status.identity;
}

SqlResult<> SqlTarget::register_source_if_due(backend::Permit& permit) {
  if (!ledger_ || !settings_.remote) return {};
  std::unique_lock lock(mutex_);
  const base::Instant now = base::now();
  if (now < next_registration_) return {};
  const std::vector<SqlStatement> statements = ledger_->register_source(source_identity_);
  lock.unlock();

  const auto transaction = backend_->begin(permit);
  if (!transaction) return std::unexpected(transaction.error());
  if (const auto results = (*transaction)->run(statements); !results) return std::unexpected(results.error());
  if (auto committed = (*transaction)->commit(); !committed) return std::unexpected(committed.error());
  lock.lock();
  next_registration_ = now + settings_.dedup_window;
  return {};
}

void SqlTarget::compact_ledger_if_due(backend::Permit& permit) {
  std::unique_lock lock(mutex_);
  const base::Instant now = base::now();
  // Records expire while the drain is stopped, paused or unable to delete, but their messages may still be on
  // a remote queue. Those are given time to come back.
  if (!source_is_well_ || !last_well_ || now - *last_well_ > settings_.dedup_window / 2 + 1s)
    caught_up_at_ = now + std::min<base::Duration>(settings_.dedup_window, 10min);
  if (source_is_well_) last_well_ = now;

  if (!ledger_ || now < next_compaction_) return;
  next_compaction_ = now + std::min<base::Duration>(settings_.dedup_window, 30s);
  const bool caught_up = now >= caught_up_at_;
  lock.unlock();

  // After a failure the records wait for the next time.
  const auto transaction = backend_->begin(permit);
  if (!transaction) return;
  const auto row_count = ledger_->compact(**transaction, caught_up);
  const bool has_more = row_count && (*transaction)->commit() && *row_count >= Ledger::max_compacted_rows;
  lock.lock();
  // A ledger with very many gaps is slow to scan, and gets no more than a twentieth of the time.
  next_compaction_ = has_more ? now : std::max(next_compaction_, now + 20 * (base::now() - now));
}

}  // namespace stockade::drain
