#include "backend/sql/batched_route.h"

#include <algorithm>

#include "backend/sql/reply.h"
#include "base/log.h"

namespace stockade::backend {

void SqlCall::refuse(Refusal refusal) { post(refusal_reply(refusal)); }

void SqlCall::post(SqlReply reply) {
  loop_.post([done = std::move(done_), reply = std::move(reply)]() mutable { done(std::move(reply)); });
}

void Answers::add(std::shared_ptr<SqlCall>& call, SqlReply reply) {
  auto parcel = std::ranges::find(parcels_, &call->loop_, [](const auto& entry) { return entry.first; });
  if (parcel == parcels_.end()) parcel = parcels_.emplace(parcel, &call->loop_, Parcel{});
  parcel->second.emplace_back(std::move(call->done_), std::move(reply));
  call.reset();
}

void Answers::send() {
  for (auto& [loop, parcel] : parcels_) {
    loop->post([parcel = std::move(parcel)]() mutable {
      for (auto& [done, reply] : parcel) done(std::move(reply));
    });
  }
  parcels_.clear();
}

BatchedRoute::BatchedRoute(std::shared_ptr<SqlBackend> backend, SqlRouteSettings settings)
    : backend_(std::move(backend)),
      settings_(std::move(settings)),
      lane_(backend_->budget().make_lane(on_grant, settings_.name)),
      solo_lane_(lane_->make_sibling(on_grant)) {}

Ticket BatchedRoute::call(std::vector<SqlValue> values, Priority priority, net::Loop& loop, Callback done,
                          SqlCallOptions options) {
  base::invariant(values.size() == settings_.params.size(), "a call has a value for each parameter");
  const auto invalid = find_invalid(values);
  const auto call = std::make_shared<SqlCall>(shared_from_this(), std::move(values), loop, std::move(done));
  call->request_class = std::move(options.request_class);
  call->started = std::move(options.started);
  call->waits_for_recovery = priority == Priority::live && !options.has_stale_fallback;
  if (invalid) {
    call->post(invalid_parameter_reply(settings_.params[*invalid]));
  } else {
    lane_->submit(call, priority, loop);
  }
  return Ticket(call);
}

std::optional<size_t> BatchedRoute::find_invalid(std::span<const SqlValue> values) const {
  for (size_t index = 0; index < values.size(); ++index) {
    // Both engines would take a NUL for the end of the text.
    if (values[index].text.contains('\0') || !base::is_utf8(values[index].text)) return index;
  }
  return std::nullopt;
}

uint64_t BatchedRoute::get_type_version(uint64_t signature) const {
  uint64_t first = first_signature_.load(std::memory_order_relaxed);
  if (first == no_signature && first_signature_.compare_exchange_strong(first, signature)) return 0;
  return signature == first ? 0 : signature + 1;
}

bool BatchedRoute::has_obsolete_values(const SqlCall& call, uint64_t signature) const {
  const uint64_t version = get_type_version(signature);
  return settings_.read_only && std::ranges::any_of(call.values, [&](const SqlValue& value) {
           return value.type_version != version;
         });
}

void BatchedRoute::on_grant(Permit permit, Waiters waiters) {
  SqlCalls calls;
  calls.reserve(waiters.size());
  for (auto& waiter : waiters) calls.push_back(std::static_pointer_cast<SqlCall>(std::move(waiter)));
  for (const auto& call : calls) {
    if (call->started) *call->started = true;
  }
  BatchedRoute& route = *calls.front()->route_;
  route.start(std::move(permit), std::move(calls));
}

void BatchedRoute::observe_batch(size_t items, base::Duration took, base::Duration target, size_t most) {
  if (!settings_.read_only || !settings_.batch) return;
  const std::lock_guard lock(mutex_);
  const policy::Batching before = sizer_.batching();
  sizer_.observe(items, took, target, most);
  if (sizer_.batching() != before) lane_->set_batching(sizer_.batching());
}

void BatchedRoute::put_back(std::span<std::shared_ptr<SqlCall>> calls, Again again) {
  Waiters waiters;
  for (auto& call : calls) {
    if (call) waiters.push_back(std::move(call));
  }
  if (!waiters.empty()) (again == Again::alone ? solo_lane_ : lane_)->put_back(waiters);
}

SqlError BatchedRoute::attribute_error(SqlError error, bool was_executed) const {
  if (has_verdict(error, SqlVerdict::bad_value) && (!was_executed || settings_.params.empty()))
    set_verdict(error, SqlVerdict::failed);
  return error;
}

void BatchedRoute::log_failure(const SqlError& error) {
  // The message of a request's own fault may quote its values.
  if (error.status < 500) return;
  base::Instant due = next_log_.load();
  if (base::now() < due || !next_log_.compare_exchange_strong(due, base::now() + 10s)) return;
  base::log(base::LogLevel::warning, "route {} on backend {}: {} {}", settings_.name, backend_->name(),
            error.code, error.fault == SqlFault::own ? error.summary : error.message);
}

}  // namespace stockade::backend
