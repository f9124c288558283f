#include "service/gateway/route.h"

#include "service/gateway/http_route.h"
#include "service/gateway/labels.h"
#include "service/gateway/queue_route.h"
#include "service/gateway/sql_route.h"

namespace stockade::gateway {

Route::Route(std::shared_ptr<Core> core, RouteSettings settings, std::shared_ptr<backend::Backend> backend)
    : core(std::move(core)),
      settings(std::move(settings)),
      backend(std::move(backend)),
      id(this->core->next_route_id++),
      admission(this->settings.admission
                    ? std::make_shared<Admission>("route", *this->settings.admission, this->core->peers.get(),
                                                  this->settings.name())
                    : nullptr) {}

Cache::Match Route::everything() const {
  const Purge widest = settings.path.fill([](std::string_view) { return std::nullopt; });
  return {.label = prefix_label(widest.value), .is_prefix = true, .route = id};
}

std::vector<Purge> Route::declared_purges(const PathPattern::Values& values) const {
  std::vector<Purge> purges;
  purges.reserve(settings.invalidates.size() + 1);
  for (const PathPattern& pattern : settings.invalidates) purges.push_back(pattern.fill(values));
  return purges;
}

base::Result<std::shared_ptr<Route>> make_route(std::shared_ptr<Core> core, const RouteSettings& settings,
                                                std::shared_ptr<backend::Backend> backend) {
  if (std::holds_alternative<QueueAction>(settings.action)) {
    if (core->broker == nullptr) return base::fail("there is no queue store");
    return std::make_shared<QueueRoute>(std::move(core), settings, nullptr);
  }
  if (!backend) return base::fail("there is no such backend");
  if (std::holds_alternative<SqlAction>(settings.action))
    return SqlRoute::make(std::move(core), settings, std::move(backend));
  if (backend->kind() != backend::BackendKind::http) return base::fail("a route to a database needs `sql`");
  return std::make_shared<HttpRoute>(std::move(core), settings, std::move(backend));
}

std::shared_ptr<Failure> refusal_failure(backend::Refusal refusal) {
  auto failure = Failure::make(503, policy::describe(refusal));
  failure->reached_backend = false;
  return failure;
}

}  // namespace stockade::gateway
