#include "backend/postgres/route.h"

#include <algorithm>

#include "backend/background.h"
#include "backend/postgres/batch.h"
#include "backend/postgres/guard.h"
#include "backend/postgres/values.h"

namespace stockade::backend::postgres {
namespace {

// Types, operators and casts can change unseen. A route is inspected again only when it is next used.
constexpr base::Duration plan_life = 5s;
constexpr base::Duration plan_life_for_lone_reads = 1min;

// The server plans a statement without running it, and checks its privileges on the way.
base::Result<> explain(Session& session, base::Duration timeout, const SqlRouteSettings& route) {
  const std::vector<const char*> nulls(route.params.size());
  const auto results = session.run(timeout, [&](Connection& connection) {
    send_read_guard(connection, timeout);
    connection.send({.text = "explain (format xml) " + route.sql}, nulls);
  });
  if (!results) {
    // CALL and SHOW cannot be explained, and a domain may refuse our nulls.
    if (results.error().code == "42601" || results.error().fault == SqlFault::own) return {};
    return base::fail("{}", results.error().message);
  }
  const std::string_view plan = cell(results->back().get(), 0, 0);
  if (route.read_only &&
      (plan.contains("<Node-Type>ModifyTable<") || plan.contains("<Node-Type>LockRows<"))) {
    return base::fail("a read route cannot change or lock rows; give it a `method` such as POST");
  }
  return {};
}

}  // namespace

Route::Route(std::shared_ptr<SqlBackend> backend, SqlRouteSettings settings, std::shared_ptr<Pool> pool,
             Tally& tally)
    : BatchedRoute(std::move(backend), std::move(settings)), pool_(std::move(pool)), tally_(tally) {}

Route::~Route() = default;

void Route::canonicalize(size_t index, SqlValue& value) const {
  const Plan* plan = typed_plan_.load(std::memory_order_acquire);
  if (plan == nullptr) return;
  value.type_version = get_type_version(plan->canonicalization_signature);
  canonicalize_value(*plan->parameters[index], value);
}

std::optional<size_t> Route::find_invalid(std::span<const SqlValue> values) const {
  if (const auto index = BatchedRoute::find_invalid(values)) return index;
  const Plan* plan = typed_plan_.load(std::memory_order_acquire);
  for (size_t index = 0; plan != nullptr && index < values.size(); ++index) {
    if (is_surely_invalid(*plan->parameters[index], values[index]) && base::now() < typed_until_.load())
      return index;
  }
  return std::nullopt;
}

base::Result<std::string> Route::check() {
  auto session = Session::open(pool_);
  if (!session) return base::fail("{}", session.error().message);
  const auto plan = inspect(*session, backend().timeout(), settings(), nullptr);
  if (!plan) return base::fail("{}", plan.error().message);
  if (auto explained = explain(*session, backend().timeout(), settings()); !explained)
    return std::unexpected(explained.error());
  if (!settings().read_only) return "a write";
  set_determinism((*plan)->determinism);
  if (!settings().batch) return "a read";
  if ((*plan)->wrapped) return "a read; waiting requests share one statement";
  return fmt::format("a read; waiting requests are pipelined, because {}", (*plan)->why_not_wrapped);
}

void Route::start(Permit permit, SqlCalls calls) {
  auto self = std::static_pointer_cast<Route>(shared_from_this());
  background_loop().post([this, batch = std::make_shared<Batch>(std::move(self), std::move(permit),
                                                                std::move(calls))] { run(batch); });
}

void Route::run(std::shared_ptr<Batch> batch) {
  if (plan_ && !distrusted_ && awaiting_plan_.empty()) {
    const base::Duration age = base::now() - plan_->inspected;
    if (age < plan_life ||
        (age < plan_life_for_lone_reads && settings().read_only && batch->is_one_valid_call(*plan_)))
      return batch->run(plan_);
  }
  awaiting_plan_.push_back(std::move(batch));
  if (awaiting_plan_.size() > 1) return;
  // Under the permit of the first batch that waits for it.
  run_blocking([this, self = shared_from_this(), previous = plan_] {
    auto plan = [&]() -> SqlResult<std::shared_ptr<const Plan>> {
      auto session = Session::open(pool_);
      if (!session) return std::unexpected(std::move(session.error()));
      return inspect(*session, backend().timeout(), settings(), previous.get());
    }();
    background_loop().post([this, self, plan = std::move(plan)]() mutable { on_inspected(std::move(plan)); });
  });
}

void Route::on_inspected(SqlResult<std::shared_ptr<const Plan>> plan) {
  if (plan) {
    plan_ = *plan;
    distrusted_ = false;
    set_determinism(plan_->determinism);
    const auto oid = [](const Type* type) { return type->oid; };
    if (published_.empty() ||
        !std::ranges::equal(published_.back()->parameters, plan_->parameters, {}, oid, oid)) {
      typed_plan_.store(published_.emplace_back(plan_).get(), std::memory_order_release);
    }
    typed_until_ = plan_->inspected + plan_life;
  }
  for (const auto& batch : std::exchange(awaiting_plan_, {}))
    plan ? batch->run(*plan) : batch->fail(plan.error());
}

void Route::distrust(const Plan& plan, bool statements_stale) {
  if (plan_.get() != &plan) return;
  distrusted_ = true;
  if (statements_stale) plan_.reset();
}

bool Route::request_reinspection(const Plan& plan) {
  if (plan_.get() != &plan || distrusted_) return true;
  if (base::now() < next_reinspection_) return false;
  next_reinspection_ = base::now() + 1s;
  distrusted_ = true;
  return true;
}

}  // namespace stockade::backend::postgres
