#include "service/drain/sql_batch.h"

#include <array>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "base/text.h"
#include "service/drain/rehearsal.h"
#include "service/drain/retry_policy.h"
#include "service/drain/sql_error_classifier.h"

namespace stockade::drain {
namespace {

class SqlBatch {
 public:
  SqlBatch(SqlTarget& target, const Batch& batch, backend::Permit& permit)
      : target_(target), batch_(batch), permit_(permit), classifier_(target, permit), rows_(batch.size()) {
    outcome_.results.resize(batch.size());
  }

  BatchResult write() && {
    if (!adopt(target_.plan(permit_)) || !register_source()) return std::move(outcome_);
    Part all(batch_.size());
    std::ranges::iota(all, 0);
    std::erase_if(all, [&](size_t index) { return batch_[index].is_deferred; });
    parts_.push_back(std::move(all));

    yield_at_ = base::now() + longest_turn;
    while (!parts_.empty() && !stopped_ && (!decided_any_ || base::now() < yield_at_)) {
      Part part = std::move(parts_.back());
      parts_.pop_back();
      apply(std::move(part));
    }
    if (target_.fifo() && !stopped_) dry_run_followers();
    if (!stopped_ && !batch_.empty()) target_.compact_ledger_if_due(permit_);
    return std::move(outcome_);
  }

 private:
  // A search for culprits gives its permit up after this, and leaves the rest for a later batch.
  static constexpr base::Duration longest_turn = 2s;

  struct Failure {
    enum { at_begin, at_claim, in_statements, at_commit, schema_changed } kind = at_begin;
    backend::SqlError error;
    std::optional<size_t> culprit;  // An index into the part.
  };

  // For an error that no single message took part in.
  void stop(const backend::SqlError& error, std::string_view bodies = {}) {
    outcome_.sink_error = describe_sql_error(error, bodies);
    stopped_ = true;
  }

  // For an outage or a timeout that several messages met together. One of them may have caused it, so a
  // timeout separates them. After an outage, slow start does.
  void abandon_part(const Part& part, const backend::SqlError& error) {
    if (error.outcome != policy::Outcome::timeout) {
      std::string bodies;
      for (const size_t index : part) base::append(bodies, batch_[index].body, '\n');
      return stop(error, bodies);
    }
    for (const size_t index : part) outcome_.results[index].needs_own_transaction = true;
    stopped_ = true;
  }

  void decide(size_t index, DeliveryResult result) {
    if (target_.fifo() && !result.succeeded()) {
      size_t& first = first_failures_.try_emplace(batch_[index].group, index).first->second;
      first = std::min(first, index);
    }
    outcome_.results[index] = std::move(result);
    decided_any_ |= rows_[index].has_value();
  }

  bool adopt(backend::SqlResult<PlanRef> plan) {
    if (!plan) {
      stop(plan.error());
      return false;
    }
    if (plan_ && plan_->version == (*plan)->version) return false;
    plan_ = std::move(*plan);
    thread_local base::JsonReader reader;
    for (size_t i = 0; i < batch_.size(); ++i) rows_[i] = plan_->encode(batch_[i], reader);
    return true;
  }

  bool register_source() {
    if (batch_.empty()) return true;
    const auto registered = target_.register_source_if_due(permit_);
    if (!registered) stop(registered.error());
    return registered.has_value();
  }

  // No message is blamed on the word of an old schema. True if `part` is to be tried afresh, or not at all.
  bool reload_once(Part& part, bool thoroughly = false) {
    if (std::exchange(reloaded_, true)) return false;
    const bool changed = adopt(thoroughly ? target_.reload(permit_) : target_.confirm(plan_, permit_));
    if (changed) parts_.push_back(std::move(part));
    return changed || stopped_;
  }

  // Takes out the messages that cannot be encoded, and those that must wait behind another.
  void set_aside(Part& part) {
    Part kept;
    for (const size_t index : part) {
      const auto failure = first_failures_.find(batch_[index].group);
      if (!rows_[index]) {
        decide(index, rows_[index].error());
      } else if (failure == first_failures_.end() || index < failure->second) {
        kept.push_back(index);
      }
    }
    part = std::move(kept);
  }

  // True if `part` had to be cut, around the messages that are to go alone.
  bool isolate(const Part& part) {
    std::vector<size_t> cuts{0};
    for (size_t i = 1; i < part.size(); ++i) {
      if (batch_[part[i - 1]].alone || batch_[part[i]].alone) cuts.push_back(i);
    }
    if (cuts.size() == 1) return false;
    cuts.push_back(part.size());
    cut(part, cuts);
    return true;
  }

  void apply(Part part) {
    if (std::ranges::any_of(part, [&](size_t index) { return !rows_[index]; }) && reload_once(part)) return;
    set_aside(part);
    if (part.empty() || isolate(part)) return;

    const base::Instant started = base::now();
    const std::optional<Failure> failure = attempt(part);
    outcome_.longest_operation = std::max(outcome_.longest_operation, base::now() - started);
    if (!failure) {
      for (const size_t index : part) decide(index, {DeliveryResult::applied});
      return;
    }
    if (failure->kind == Failure::at_claim && Ledger::is_claim_conflict(failure->error))
      return skip_recorded(std::move(part));
    if (failure->kind == Failure::schema_changed) {
      reloaded_ = false;
      if (!reload_once(part, true))
        stop({.fault = backend::SqlFault::transient, .message = "the table is changing"});
      return;
    }
    trace(std::move(part), *failure);
  }

  // Takes one step towards whoever is at fault.
  void trace(Part part, const Failure& failure) {
    const backend::SqlError& error = failure.error;
    if (failure.kind == Failure::at_begin) return stop(error);
    if (is_divisible(error) && reload_once(part, error.fault == backend::SqlFault::setup)) return;
    // A lost connection does not say which statement it was running.
    const bool is_outage = error.fault == backend::SqlFault::outage;
    if (failure.kind == Failure::at_claim && !is_outage) return stop(error);
    if (part.size() == 1) {
      stopped_ = is_outage;
      return decide(part[0], classifier_.classify_error(error, *plan_, *rows_[part[0]], batch_[part[0]]));
    }
    if (!is_divisible(error)) return abandon_part(part, error);
    if (failure.kind == Failure::at_commit) return divide(part, std::nullopt);
    if (failure.culprit && target_.keeps_order()) return divide(part, failure.culprit);
    sift(part);
  }

  // Rehearsals name the likely culprits, so that all the others can share one commit.
  void sift(const Part& part) {
    const auto sifted = rehearsal().sift(part, target_.keeps_order() ? 1 : part.size(), yield_at_);
    if (!sifted) return abandon_part(part, sifted.error());
    const Part& suspects = sifted->suspects;
    if (suspects.empty()) return divide(part, std::nullopt);
    if (target_.keeps_order()) return divide(part, std::ranges::find(part, suspects[0]) - part.begin());

    const auto unexamined = part.begin() + static_cast<ptrdiff_t>(sifted->examined);
    Part others;
    std::set_difference(part.begin(), unexamined, suspects.begin(), suspects.end(),
                        std::back_inserter(others));
    parts_.emplace_back(unexamined, part.end());
    for (const size_t index : std::views::reverse(suspects)) parts_.push_back({index});
    parts_.push_back(std::move(others));
  }

  void divide(const Part& part, std::optional<size_t> culprit) {
    if (!culprit) return cut(part, {0, part.size() / 2, part.size()});
    // The rest is halved too, or a batch full of culprits would be sent again for each of them.
    cut(part, {0, *culprit, *culprit + 1, std::midpoint(*culprit + 1, part.size()), part.size()});
  }

  void cut(const Part& part, const std::vector<size_t>& cuts) {
    for (size_t i = cuts.size() - 1; i > 0; --i) {
      const auto piece = std::span(part).subspan(cuts[i - 1], cuts[i] - cuts[i - 1]);
      if (!piece.empty()) parts_.emplace_back(piece.begin(), piece.end());
    }
  }

  // Nothing of its FIFO group may be applied after a message that failed, so nothing else might ever show
  // whether the sink works. A dry run shows it, and keeps the order.
  void dry_run_followers() {
    std::vector<DeliveryResult>& results = outcome_.results;
    if (std::ranges::any_of(results, &DeliveryResult::shows_sink_works)) return;
    const auto first = std::ranges::find(results, DeliveryResult::failed, &DeliveryResult::kind);
    const base::Instant deadline = base::now() + longest_turn;
    size_t attempt_count = 0;
    for (auto index = std::ssize(results) - 1; index > first - results.begin(); --index) {
      if (results[index].kind != DeliveryResult::not_attempted || !rows_[index] || batch_[index].is_deferred)
        continue;
      if (++attempt_count > RetryPolicy::max_error_run && base::now() > deadline) return;
      const auto error = dry_run_row(*rows_[index]);
      if (error && error->fault == backend::SqlFault::outage) return;
      results[index] = {.kind = error ? DeliveryResult::dry_run_failed : DeliveryResult::dry_run_passed};
      if (!error) return;
      results[index].error_signature = error->code;
      results[index].summary = describe_sql_error(*error, batch_[index].body).summary;
    }
  }

  std::optional<backend::SqlError> dry_run_row(const Row& row) const {
    std::vector<backend::SqlStatement> statements;
    plan_->add_statements(std::array{&row}, statements);
    if (target_.backend().kind() != backend::BackendKind::sqlite)
      statements.push_back({"set constraints all immediate"});
    const auto transaction = target_.backend().begin(permit_);
    if (!transaction) return transaction.error();
    const auto results = (*transaction)->run(statements);
    return results ? std::nullopt : std::optional(results.error());
  }

  Rehearsal rehearsal() const { return {target_.backend(), permit_, *plan_, rows_}; }

  std::vector<const Delivery*> messages_of(const Part& part) const {
    std::vector<const Delivery*> messages;
    for (const size_t index : part) messages.push_back(&batch_[index]);
    return messages;
  }

  std::optional<Failure> attempt(const Part& part) {
    std::vector<backend::SqlStatement> statements;
    if (const auto& ledger = target_.ledger()) statements.push_back(ledger->claim(messages_of(part)));
    const size_t first_insert = statements.size();
    plan_->add_statements(rows_of(rows_, part), statements);
    // Last, because by then the inserts' locks keep the table from changing.
    if (plan_->version_query) statements.push_back(*plan_->version_query);

    const auto transaction = target_.backend().begin(permit_);
    if (!transaction) return Failure{.error = transaction.error()};
    const auto results = (*transaction)->run(statements);
    if (!results) {
      Failure failure{.error = results.error()};
      const size_t at = failure.error.statement;
      if (at < first_insert) {
        failure.kind = Failure::at_claim;
      } else {
        failure.kind = Failure::in_statements;
        if (plan_->has_statement_for_each_row() && at - first_insert < part.size())
          failure.culprit = at - first_insert;
      }
      return failure;
    }
    if (plan_->version_query && results->back().rows[0][0] != plan_->version)
      return Failure{Failure::schema_changed};
    const auto committed = (*transaction)->commit();
    if (committed) return std::nullopt;
    outcome_.may_have_committed |= !is_divisible(committed.error());
    return Failure{Failure::at_commit, committed.error()};
  }

  void skip_recorded(Part part) {
    const auto transaction = target_.backend().begin(permit_);
    if (!transaction) return stop(transaction.error());
    const auto recorded = (*transaction)->run_one(target_.ledger()->find(messages_of(part)));
    if (!recorded) return stop(recorded.error());
    // Two copies of one message conflict with each other.
    if (recorded->rows.empty() && part.size() > 1) return divide(part, std::nullopt);
    if (recorded->rows.empty())
      return stop(
          {.fault = backend::SqlFault::setup, .message = "the ledger refuses a record that it lacks"});
    for (const auto& row : recorded->rows)
      decide(part.at(base::parse_number<size_t>(row[0].value_or("")).value_or(SIZE_MAX)),
             {DeliveryResult::duplicate});
    std::erase_if(part, [&](size_t index) { return outcome_.results[index].succeeded(); });
    parts_.push_back(std::move(part));
  }

  SqlTarget& target_;
  const Batch& batch_;
  backend::Permit& permit_;
  SqlErrorClassifier classifier_;
  PlanRef plan_;
  EncodedRows rows_;
  std::vector<Part> parts_;                                      // The next one is last.
  std::unordered_map<std::string_view, size_t> first_failures_;  // By FIFO group.
  base::Instant yield_at_;
  bool stopped_ = false;
  bool reloaded_ = false;
  bool decided_any_ = false;
  BatchResult outcome_;
};

}  // namespace

BatchResult write_sql_batch(SqlTarget& target, const Batch& batch, backend::Permit& permit) {
  return SqlBatch(target, batch, permit).write();
}

}  // namespace stockade::drain
