#include "app/config/backends.h"

#include <algorithm>

#include "app/config/section.h"
#include "backend/postgres/postgres_backend.h"
#include "backend/sqlite/sqlite_backend.h"
#include "base/url.h"

namespace stockade::app {
namespace {

using backend::BackendKind;

// Checks a URL of any kind, and gives it as its backend takes it.
base::Result<std::string> read_backend_url(const Section& section, BackendKind kind, const std::string& url) {
  if (kind == BackendKind::http) {
    if (const auto parsed = base::parse_url(url); !parsed) return std::unexpected(parsed.error());
    return url;
  }
  if (kind == BackendKind::sqlite) {
    const std::string_view file = backend::sqlite_file(url);
    if (file.empty() || file == ":memory:") return base::fail("it must name a file, as in \"sqlite:app.db\"");
    return "sqlite:" + section.resolve_path(file);
  }
  // libpq knows the scheme in lower case only, and would take anything else for the name of a database.
  std::string lowered = "postgresql" + url.substr(url.find(':'));
  if (const auto checked = backend::check_postgres_url(lowered); !checked)
    return std::unexpected(checked.error());
  return lowered;
}

void read_backend_urls(const Section& section, backend::BackendSettings& settings) {
  if (!section.require("url", "\"postgres://app@localhost/app\"")) return;
  const auto urls = section.texts("url");
  if (urls && urls->empty()) section.reject("url", "it needs at least one address");
  for (const std::string& url : urls.value_or(std::vector<std::string>{})) {
    const auto kind = backend::kind_of_url(url);
    if (!kind) return section.reject("url", kind.error().message);
    if (urls->size() > 1 && kind != BackendKind::http) {
      return section.reject(
          "url", "only HTTP addresses can be listed; a PostgreSQL URL can itself name several hosts");
    }
    settings.kind = *kind;
    auto read = read_backend_url(section, *kind, url);
    if (!read) return section.reject("url", read.error().message);
    settings.urls.push_back(std::move(*read));
  }
}

backend::BudgetSettings read_budget(const Section& section, BackendKind kind) {
  backend::BudgetSettings budget;
  budget.max_concurrency = section.number("max_concurrency", 1, 100'000).value_or(budget.max_concurrency);
  budget.max_wait = section.duration("max_wait", 0s, 1h).value_or(budget.max_wait);
  budget.max_waiters = section.number("max_waiters", 1).value_or(budget.max_waiters);
  budget.adaptive = section.boolean("adaptive").value_or(budget.adaptive);
  budget.discovers_limit = kind == BackendKind::http && budget.adaptive && !section.has("max_concurrency");
  if (budget.discovers_limit) budget.max_concurrency = backend::BudgetSettings::max_discovered_limit;
  budget.rate = section.rate("rate").value_or(0);
  // Timers are too coarse to hand out a high rate one token at a time.
  budget.burst = section.real("burst", 1, 1e9).value_or(std::max(1.0, budget.rate / 10));
  if (section.has("burst") && !section.has("rate"))
    section.reject("burst", "it needs a `rate`, such as \"100/s\"");
  return budget;
}

void read_postgres_options(const Section& section, backend::BackendSettings& settings) {
  settings.connection_lifetime =
      section.duration("connection_lifetime", 1s, 720h).value_or(settings.connection_lifetime);
  const auto url = section.text("listen_url");
  if (!url) return;
  if (backend::kind_of_url(*url) != BackendKind::postgres)
    return section.reject("listen_url", "it must start with postgres://");
  auto read = read_backend_url(section, BackendKind::postgres, *url);
  if (!read) return section.reject("listen_url", read.error().message);
  settings.listen_url = std::move(*read);
}

void read_http_options(const Section& section, backend::BackendSettings& settings) {
  settings.max_private_connections =
      section.number("max_private_connections", 1, 100'000).value_or(settings.max_private_connections);
  const auto path = section.text("health_check");
  if (!path) return;
  if (!path->starts_with('/') || !std::ranges::all_of(*path, [](char c) { return c > ' ' && c < 0x7f; }))
    return section.reject("health_check", "expected a percent-encoded path, such as \"/healthz\"");
  settings.health_check = *path;
}

backend::BackendSettings read_backend(const Section& section) {
  backend::BackendSettings settings{.name = section.name()};
  read_backend_urls(section, settings);
  settings.budget = read_budget(section, settings.kind);
  settings.timeout = section.duration("timeout", 1ms, 24h).value_or(settings.timeout);
  settings.connect_timeout = section.duration("connect_timeout", 1ms, 1h).value_or(settings.connect_timeout);
  settings.tls.ca_file = section.path("ca_file").value_or("");
  settings.tls.verify = section.boolean("tls_verify").value_or(true);
  read_postgres_options(section, settings);
  read_http_options(section, settings);

  const auto only_for = [&](std::string_view key, bool fits, std::string_view why) {
    if (!fits && !settings.urls.empty() && section.has(key)) section.reject(key, why);
  };
  const BackendKind kind = settings.kind;
  only_for("listen_url", kind == BackendKind::postgres, "it is only for PostgreSQL");
  only_for("connection_lifetime", kind == BackendKind::postgres, "it is only for PostgreSQL");
  only_for("health_check", kind == BackendKind::http, "it is only for HTTP");
  only_for("max_private_connections", kind == BackendKind::http, "it is only for HTTP");
  only_for("ca_file", kind != BackendKind::sqlite, "SQLite has no TLS");
  only_for("tls_verify", kind == BackendKind::http,
           "it is only for HTTP; for PostgreSQL, put sslmode in the URL");
  return settings;
}

}  // namespace

std::vector<backend::BackendSettings> read_backends(const Section& root) {
  std::vector<backend::BackendSettings> backends;
  for (const Section& section : root.named_tables("backends")) backends.push_back(read_backend(section));
  return backends;
}

const backend::BackendSettings* read_backend_name(const Section& section,
                                                  const std::vector<backend::BackendSettings>& backends) {
  const auto name = section.require("backend", "\"db\"") ? section.text("backend") : std::nullopt;
  if (!name) return nullptr;
  std::vector<std::string> known;
  for (const backend::BackendSettings& backend : backends) {
    if (backend.name == *name) return &backend;
    known.push_back(backend.name);
  }
  section.reject_name("backend", "backend", *name, known);
  return nullptr;
}

}  // namespace stockade::app
