#include "backend/postgres/batch.h"

#include <algorithm>

#include "backend/postgres/errors.h"
#include "backend/postgres/guard.h"
#include "backend/postgres/parameter_uses.h"
#include "backend/postgres/values.h"
#include "backend/postgres/wrap.h"
#include "backend/values/converter.h"

namespace stockade::backend::postgres {
namespace {

using Again = BatchedRoute::Again;

constexpr size_t most_wrapped = 256;
// An error drops the rest of a pipeline, which is then sent again.
constexpr size_t most_pipelined = 32;
// BEGIN, the guard, the query and the end.
constexpr size_t commands_in_transaction = 4;
constexpr size_t query_in_transaction = 2;
// A route's limit is for one result. However low it is, a batch may hold this much in all.
constexpr size_t least_batch_bytes = 16 * base::mib;
constexpr std::string_view lock_not_available = "55P03";
constexpr std::string_view internal_error = "XX000";

Sql prepared(std::string text) { return {.text = std::move(text), .id = Sql::new_id()}; }

size_t most_batch_bytes(const SqlRouteSettings& route) {
  return std::max(route.max_result_bytes, least_batch_bytes);
}

// Quoting can make a row's text longer than its JSON.
size_t most_row_bytes(const SqlRouteSettings& route) { return 2 * most_batch_bytes(route); }

// Fills in the call's converted values, or returns the reply that refuses one of them. The call's own values
// stay as they are, because a retry may meet other types.
std::optional<SqlReply> convert_call_values(const Plan& plan, const SqlRouteSettings& route, SqlCall& call) {
  call.converted_values.clear();
  for (size_t index = 0; index < call.values.size(); ++index) {
    const Type& type = *plan.parameters[index];
    if (is_surely_invalid(type, call.values[index])) return invalid_parameter_reply(route.params[index]);
    if (!needs_conversion(call.values[index], type)) continue;
    auto converted = convert_value(call.values[index], type);
    if (!converted)
      return error_reply(400,
                         fmt::format("the value of '{}' {}", route.params[index], converted.error().message));
    if (call.converted_values.empty()) call.converted_values = call.values;
    call.converted_values[index] = std::move(*converted);
  }
  return std::nullopt;
}

// Extensions report a malformed value with the code of an internal error. The context shows that the error
// arose while a parameter was read or a function ran.
bool is_extension_input_error(const Plan& plan, const SqlError& error) {
  return error.code == internal_error && !error.context.empty() &&
         std::ranges::any_of(plan.parameters, [](const Type* type) { return type->oid >= first_user_oid; });
}

}  // namespace

Batch::Batch(std::shared_ptr<Route> route, Permit permit, SqlCalls calls)
    : route_(std::move(route)),
      pool_(*route_->pool_),
      permit_(std::move(permit)),
      calls_(std::move(calls)),
      shared_(calls_.size() > 1) {}

bool Batch::is_one_valid_call(const Plan& plan) const {
  return !shared_ && !convert_call_values(plan, route_->settings(), *calls_.front());
}

void Batch::run(std::shared_ptr<const Plan> plan) {
  plan_ = std::move(plan);
  refuse_invalid_values();
  if (calls_.empty()) return finish();
  pool_.acquire([this, self = shared_from_this()](SqlResult<Connection*> connection) {
    if (!connection) return fail(connection.error());
    connection_ = *connection;
    started_ = base::now();
    choose();
  });
}

void Batch::refuse_invalid_values() {
  for (auto& call : calls_) {
    if (route_->has_obsolete_values(*call, plan_->canonicalization_signature)) {
      answers_.add(call, make_types_changed_reply());
      continue;
    }
    if (auto refusal = convert_call_values(*plan_, route_->settings(), *call))
      answers_.add(call, std::move(*refusal));
  }
  std::erase(calls_, nullptr);
}

bool Batch::needs_own_plan(const SqlCall& call) const {
  if (!route_->settings().read_only) return true;
  for (size_t index = 0; index < call.values.size(); ++index) {
    if (may_fail_in_comparison(*plan_->parameters[index], call.get_bound_values()[index])) return true;
  }
  return plan_->computation.has_value();
}

void Batch::choose() {
  const bool wrappable =
      calls_.size() > 1 && plan_->wrapped &&
      std::ranges::none_of(calls_, [&](const auto& call) { return needs_own_plan(*call); });
  if (wrappable && route_->chooser_.should_wrap(started_)) return send_wrapped();
  if (calls_.size() > 1) ++route_->tally_.pipelined_batches;
  send_each();
}

void Batch::send_wrapped() {
  std::vector<ArrayText> arrays(plan_->parameters.size() + 1);
  for (size_t request = 0; request < calls_.size(); ++request) {
    for (size_t index = 0; const SqlValue& value : calls_[request]->get_bound_values()) {
      ArrayText& array = arrays[index++];
      value.kind == SqlValue::Kind::null ? array.add_null() : array.add(value.text);
    }
    arrays.back().add_raw(base::Digits(request + 1));
  }
  std::vector<const char*> values;
  values.reserve(arrays.size() + 2);
  for (ArrayText& array : arrays) values.push_back(array.finish());
  values.insert(values.end(), {plan_->volatility.names.c_str(), plan_->volatility.version.c_str()});

  // Past this, wrapping has lost whatever the cause, and the calls are better off pipelined.
  const base::Duration timeout =
      std::min(route_->batch_patience(), 4 * route_->chooser_.cost_alone(calls_.size()) + 400ms);
  send_own_read_guard(*connection_, timeout, timeout / 4);
  connection_->send(*plan_->wrapped, values, Connection::Rows::streamed);
  send_closing_clock();
  route_->backend().count_operations();
  ++route_->tally_.wrapped_batches;
  shape_ = Shape::wrapped;
  start_round(calls_.size(), timeout, &Batch::after_wrapped);
}

void Batch::after_wrapped(const std::optional<SqlError>& error) {
  if (!error || error->outcome == Outcome::timeout) {
    const base::Duration took = round_cost(!error);
    route_->chooser_.observe_wrapped(calls_.size(), took, base::now());
    observe_size(calls_.size(), took);
  }
  if (!error) {
    answer_completed();
    return finish();
  }
  if (error->code == lock_not_available && !std::exchange(waited_for_locks_, true)) return send_lock_wait();
  if (error->message.contains(definitions_changed)) route_->distrust(*plan_, false);
  // Even a lack of memory or of disk may be one request's doing.
  if (is_lost(*error) || error->code == stale_statement) return fail(*error);
  ++route_->tally_.split_batches;
  if (!connection_->reusable()) return put_back_and_finish(Again::alone);
  send_each();
}

// A lock on a table is no one request's doing: each would have waited for it alone.
void Batch::send_lock_wait() {
  send_read_guard(*connection_, route_->backend().timeout());
  connection_->send_describe(plan_->single);
  shape_ = Shape::lock_wait;
  start_round(0, route_->backend().timeout(), &Batch::after_lock_wait);
}

void Batch::after_lock_wait(const std::optional<SqlError>& error) { error ? fail(*error) : send_wrapped(); }

void Batch::send_each() {
  static const Sql begin = prepared("begin");
  static const Sql commit = prepared("commit");
  static const Sql rollback = prepared("rollback");
  // Each statement would need a token of its own.
  if (shared_ && route_->backend().budget().status().rate_limited)
    route_->put_back(std::span(calls_).subspan(1), Again::alone);
  std::erase(calls_, nullptr);

  const bool read = route_->settings().read_only;
  const size_t count = std::min(calls_.size(), most_pipelined);
  const base::Duration timeout = calls_.size() > 1 ? route_->batch_patience() : route_->backend().timeout();
  // The Sync commits a lone statement. A read that may have changed a setting is rolled back instead, or the
  // next request on this connection would inherit it.
  const bool pure = plan_->pure && !route_->distrusted_;
  shape_ = count == 1 && (pure || !read) ? Shape::bare : Shape::transactions;
  first_command_ = connection_->in_transaction() ? 1 : 0;
  if (first_command_ > 0) connection_->send({.text = "rollback"});

  std::vector<const char*> values(plan_->parameters.size());
  for (const auto& call : std::span(calls_).first(count)) {
    if (shape_ == Shape::transactions) connection_->send(begin);
    read ? send_read_guard(*connection_, timeout) : send_write_guard(*connection_, timeout);
    std::ranges::transform(call->get_bound_values(), values.begin(), bound_text);
    connection_->send(needs_own_plan(*call) ? plan_->replanned : plan_->single, values,
                      Connection::Rows::streamed);
    if (shape_ == Shape::transactions) connection_->send(pure ? commit : rollback);
  }
  read ? send_closing_clock() : connection_->distrust_settings();
  start_round(count, timeout, &Batch::after_each);
}

void Batch::after_each(const std::optional<SqlError>& error) {
  if (error && !route_->settings().read_only) {
    completed_ = 0;  // A write is not done until it has committed.
    connection_->retire_if_read_only(error);
  }
  const size_t tried = std::min(completed_ + (error ? 1 : 0), replies_.size());
  route_->backend().count_operations(tried);
  if (!error || error->outcome == Outcome::timeout) {
    const base::Duration took = round_cost(!error);
    if (!error) route_->chooser_.observe_alone(tried, took, base::now());
    observe_size(tried, took);
  }

  const bool had_company = calls_.size() > 1;
  const bool one_failed = error && completed_ < replies_.size();
  answer_completed();
  if (one_failed) {
    if (is_lost(*error) || error->code == stale_statement) return fail(*error);
    const auto culprit = std::span(calls_).first(1);
    if (had_company && (error->outcome == Outcome::timeout || !connection_->reusable())) {
      route_->put_back(culprit, Again::alone);
    } else {
      fail_calls(culprit, *error);
    }
    std::erase(calls_, nullptr);
  }
  if (calls_.empty() || !connection_->reusable() || base::now() - started_ > route_->batch_patience() / 2) {
    return put_back_and_finish(Again::together);
  }
  answers_.send();
  send_each();
}

// Our own clock also counts the time that this process spent on other work, or waiting for a core. That grows
// with load, and would shrink batches and stop wrapping just when they are needed. A lone read that nothing
// waits behind is spared the command.
void Batch::send_closing_clock() {
  clocked_ = route_->settings().batch && (shared_ || route_->backend().budget().status().waiting > 0);
  if (clocked_) send_clock(*connection_);
}

void Batch::start_round(size_t calls, base::Duration timeout, Next next) {
  round_started_ = base::now();
  clock_readings_.clear();
  writer_.reset();
  replies_.assign(calls, ReplyBuilder(route_->settings()));
  completed_ = bytes_ = 0;
  abandoned_.reset();
  connection_->run(
      deadline_for(timeout, pool_.round_trip()),
      {.on_result = [this](size_t command, ResultHandle result) { on_result(command, result.get()); },
       .on_overdue = [this] { on_overdue(); },
       .on_end =
           [this, next, self = shared_from_this()](const std::optional<SqlError>& error) {
             if (!error) pool_.note_round_trip(base::now() - round_started_);
             if (outcome_ == Outcome::unused && !(error && is_lost(*error))) outcome_ = Outcome::ok;
             if (calls_.empty()) return finish();
             // Copied, as the next round may start inside this call.
             const std::optional<SqlError> failure = abandoned_ ? abandoned_ : error;
             (this->*next)(failure);
           },
       .most_row_bytes = most_row_bytes(route_->settings())});
}

bool Batch::is_query(size_t command) const {
  if (shape_ == Shape::lock_wait || command < first_command_) return false;
  if (shape_ != Shape::transactions) return command == first_command_ + 1;
  return (command - first_command_) % commands_in_transaction == query_in_transaction;
}

void Batch::on_result(size_t command, PGresult* result) {
  const bool wrapped = shape_ == Shape::wrapped;
  if (abandoned_) return;
  if (!is_query(command)) {
    if (clocked_ && PQntuples(result) == 1)
      clock_readings_.emplace_back(base::parse_number<int64_t>(cell(result, 0, 0)).value_or(0));
    return;
  }
  if (!writer_) {
    writer_.emplace(plan_->types, result, wrapped ? 1 : 0);
    if (!writer_->knows_all_types()) {
      route_->distrust(*plan_, true);
      if (route_->settings().read_only) {
        abandoned_ = make_sql_error(SqlFault::setup, SqlVerdict::failed, std::string(stale_statement),
                                    "the schema changed");
        return;
      }
    }
  }
  for (int row = 0; row < PQntuples(result) && !abandoned_; ++row) take_row(result, row);
  if (abandoned_) return connection_->cancel();
  if (PQresultStatus(result) == PGRES_SINGLE_TUPLE) return;
  has_columns_ = PQresultStatus(result) == PGRES_TUPLES_OK;
  changed_ = rows_changed(result);
  completed_ = wrapped ? replies_.size() : completed_ + 1;
}

void Batch::take_row(const PGresult* result, int row) {
  const size_t request = shape_ == Shape::wrapped
                             ? base::parse_number<size_t>(cell(result, row, 0)).value_or(0) - 1
                             : completed_;
  std::string* body = request < replies_.size() ? replies_[request].next_row() : nullptr;
  if (body == nullptr) return;
  if (PQntuples(result) == 1 && PQresultMemorySize(result) > most_row_bytes(route_->settings())) {
    abandoned_ = too_large_error(route_->settings());
    return;
  }
  const size_t before = body->size();
  writer_->append(*body, result, row);
  bytes_ += body->size() - before;
  if (replies_[request].too_large() || bytes_ > most_batch_bytes(route_->settings()))
    abandoned_ = too_large_error(route_->settings());
}

// The server's own timeout should have fired by now. The permit is held until the round really ends.
void Batch::on_overdue() {
  // A write may yet commit, and its caller must hear after that, or a stale read could be cached.
  if (!route_->settings().read_only) return;
  abandoned_ = timeout_error();
  const bool had_company = calls_.size() > 1 && shape_ != Shape::lock_wait;
  if (shape_ == Shape::bare || shape_ == Shape::transactions)
    route_->backend().count_operations(completed_ + 1);
  observe_size(completed_ + 1, round_cost(false));
  answer_completed();
  had_company ? route_->put_back(calls_, Again::alone) : fail_calls(calls_, *abandoned_);
  calls_.clear();
  answers_.send();
}

base::Duration Batch::round_cost(bool finished) const {
  const base::Duration elapsed = std::max<base::Duration>(base::now() - round_started_, 1us);
  // The server's clock is a wall clock, and may jump.
  if (finished && clock_readings_.size() > 1)
    return std::clamp<base::Duration>(clock_readings_.back() - clock_readings_.front(), 1us, elapsed);
  // The least round trip includes some of the server's time, so leave some of it in.
  return std::max<base::Duration>(elapsed - pool_.round_trip() * 9 / 10, 1us);
}

void Batch::observe_size(size_t items, base::Duration took) {
  const base::Duration target = route_->batch_target() + pool_.round_trip();
  // A larger wrapped batch saves the database work, where a longer pipeline saves only round trips.
  if (plan_->wrapped) return route_->observe_batch(items, took, target * 5 / 2, most_wrapped);
  const bool rate_limited = route_->backend().budget().status().rate_limited;
  route_->observe_batch(items, took, target, rate_limited ? 1 : most_pipelined);
}

void Batch::answer_completed() {
  for (size_t index = 0; index < completed_; ++index) {
    answers_.add(calls_[index], std::move(replies_[index]).finish(has_columns_, changed_));
  }
  calls_.erase(calls_.begin(), calls_.begin() + static_cast<ptrdiff_t>(std::exchange(completed_, 0)));
}

// In each of these cases nothing was applied, except that a write on a lost connection may have been.
bool Batch::retry_may_help(const SqlError& error) {
  if (pool_.closed()) return false;
  if (error.fault == SqlFault::setup && plan_ && !error.code.empty()) {
    if (error.code != stale_statement) return route_->request_reinspection(*plan_);
    route_->distrust(*plan_, true);
    return true;
  }
  const bool passing =
      error.code == "40001" || error.code == "40P01" || (is_lost(error) && route_->settings().read_only);
  return passing && route_->backend().budget().try_retry();
}

void Batch::fail_calls(std::span<std::shared_ptr<SqlCall>> calls, SqlError error) {
  if (plan_ && is_extension_input_error(*plan_, error)) set_verdict(error, SqlVerdict::bad_value);
  // With no plan, the error is from examining the statement, and no value has been sent.
  error = route_->attribute_error(std::move(error), plan_ != nullptr);
  if (error.outcome != Outcome::unused) outcome_ = error.outcome;
  const bool retry = error.outcome != Outcome::unreachable && retry_may_help(error);
  const bool read_wrote = error.code == read_only_transaction && route_->settings().read_only;
  const SqlReply reply =
      read_wrote ? error_reply(500, "a read route cannot change the database") : error_reply(error);
  const Backend& backend = route_->backend();
  const bool is_restarting =
      error.outcome == Outcome::unreachable && backend.budget().should_wait_for_recovery();
  for (auto& call : calls) {
    if (retry && !std::exchange(call->retried, true)) continue;
    if (is_restarting && call->waits_for_recovery && base::now() - call->since < backend.get_max_wait())
      continue;
    if (error.outcome != Outcome::unreachable) route_->log_failure(error);  // The pool logs those.
    answers_.add(call, reply);
  }
  route_->put_back(calls, Again::together);
}

void Batch::fail(const SqlError& error) {
  fail_calls(calls_, error);
  finish();
}

void Batch::put_back_and_finish(Again again) {
  route_->put_back(calls_, again);
  finish();
}

void Batch::finish() {
  if (connection_ != nullptr) pool_.release(std::exchange(connection_, nullptr));
  permit_.record(outcome_, base::now() - started_);
  permit_.release();
  // Once the backend has finished closing, the callers' loops may be gone.
  if (!pool_.silenced()) answers_.send();
}

}  // namespace stockade::backend::postgres
