#include "backend/backend.h"

#include "base/text.h"

namespace stockade::backend {

base::Result<BackendKind> kind_of_url(std::string_view url) {
  const auto is = [&](std::string_view prefix) { return base::istarts_with(url, prefix); };
  if (is("http://") || is("https://")) return BackendKind::http;
  if (is("postgres://") || is("postgresql://")) return BackendKind::postgres;
  if (is("sqlite:")) return BackendKind::sqlite;
  return base::fail("the URL must start with http://, https://, postgres:// or sqlite:");
}

Backend::Backend(const BackendSettings& settings)
    : name_(settings.name),
      kind_(settings.kind),
      budget_(settings.inherited_budget ? settings.inherited_budget
                                        : std::make_shared<Budget>(settings.budget, settings.name)),
      timeout_(settings.timeout),
      max_wait_(settings.budget.max_wait) {}

void Backend::configure(const BackendSettings& settings) {
  timeout_ = settings.timeout;
  max_wait_ = settings.budget.max_wait;
  budget_->configure(settings.budget);
}

void Backend::report(base::Report& report) const {
  base::MetricGroup& group = report.add("backend", name_);
  group.counter("operations", "Requests, statements and transactions sent to the backend.", operations());
  budget_->report(group);
  report_details(group);
}

}  // namespace stockade::backend
