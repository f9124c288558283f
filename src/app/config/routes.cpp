#include "app/config/routes.h"

#include "app/config/section.h"
#include "service/gateway/parameters.h"
#include "service/gateway/router.h"
#include "wire/cache/normalization.h"
#include "wire/cache/variance.h"

namespace stockade::app {
namespace {

using gateway::RouteSettings;
using Names = std::vector<std::string>;

constexpr base::Duration longest_route_ttl = 24h * 365 * 10;

void reject_any(const Section& section, std::initializer_list<std::string_view> keys, std::string_view why) {
  for (const std::string_view key : keys) {
    if (section.has(key)) section.reject(key, why);
  }
}

Names read_methods(const Section& section, const Names& by_default) {
  Names methods = section.texts("method").value_or(by_default);
  for (std::string& method : methods) {
    for (char& c : method) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (method.empty() || method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != std::string::npos) {
      section.reject("method", R"(expected a method such as "POST", or a list such as ["PUT", "PATCH"])");
    }
  }
  if (methods.empty() && !by_default.empty()) section.reject("method", "name at least one method");
  return methods;
}

bool takes_reads(const Names& methods) {
  return std::ranges::any_of(methods,
                             [](std::string_view method) { return method == "GET" || method == "HEAD"; });
}

gateway::CacheSettings read_route_cache(const Section& section) {
  gateway::CacheSettings cache;
  cache.ttl = section.duration("ttl", 0s, longest_route_ttl);
  cache.stale_while_revalidate =
      section.duration("stale_while_revalidate", 0s, longest_route_ttl).value_or(0s);
  cache.stale_if_error = section.duration("stale_if_error", 0s, longest_route_ttl).value_or(0s);
  cache.error_hold = section.duration("error_hold", 0s, 1h).value_or(cache.error_hold);
  const auto collapse = section.boolean("collapse");
  cache.collapse = collapse.value_or(cache.collapse);
  cache.collapse_volatile = collapse.value_or(false) || cache.ttl || cache.stale_while_revalidate > 0s;
  return cache;
}

Names read_name_patterns(const Section& section, std::string_view key, const Names& by_default) {
  Names patterns = section.texts(key).value_or(by_default);
  for (const std::string& pattern : patterns) {
    if (pattern.empty() || pattern.find_first_of("=&;, ") != std::string::npos ||
        std::ranges::count(pattern, '*') > 1)
      section.reject(
          key, fmt::format(R"(expected a name with at most one "*", such as "utm_*", not "{}")", pattern));
  }
  return patterns;
}

Names read_ignored_headers(const Section& section) {
  Names names = section.texts("ignore_headers").value_or(Names());
  for (const std::string& name : names) {
    if (base::iequals(name, "cookie")) {
      section.reject("ignore_headers",
                     "Cookie cannot be ignored as a whole; name the cookies in `ignore_cookies`");
    } else if (wire::is_credential_header(name)) {
      section.reject("ignore_headers",
                     fmt::format("{} may identify a user, so it is in the cache key unless the response says "
                                 "`public` or `s-maxage`; remove it from this list",
                                 name));
    }
  }
  return names;
}

void check_parameter_names(const Section& section, std::string_view key, const Names& names) {
  for (const std::string& name : names) {
    if (const auto checked = gateway::check_parameter_name(name); !checked)
      section.reject(key, checked.error().message);
  }
}

void read_http_action(const Section& section, std::string backend, RouteSettings& route) {
  reject_any(section, {"sql", "params", "returns", "batch", "read_only", "invalidated_by"},
             "this is for a route to a database, and the backend is an HTTP service");
  route.methods = read_methods(section, {});
  route.max_body_bytes = 4 * base::gib;
  route.cache.max_object_bytes =
      section.bytes("max_object_size", 1, base::gib).value_or(route.cache.max_object_bytes);
  gateway::HttpAction action{.backend = std::move(backend)};
  action.heuristic_freshness = section.boolean("heuristic_freshness").value_or(action.heuristic_freshness);
  action.preserve_host = section.boolean("preserve_host").value_or(action.preserve_host);
  action.ignore_headers = read_ignored_headers(section);
  action.ignore_query = read_name_patterns(section, "ignore_query", wire::get_tracking_parameters());
  action.ignore_cookies = read_name_patterns(section, "ignore_cookies", wire::get_analytics_cookies());
  action.bypass_cookies = read_name_patterns(section, "bypass_cookies", {});
  route.action = std::move(action);
}

void read_sql_action(const Section& section, const backend::BackendSettings& database, RouteSettings& route) {
  reject_any(section,
             {"heuristic_freshness", "preserve_host", "ignore_headers", "ignore_query", "ignore_cookies",
              "bypass_cookies"},
             "this is for a route to an HTTP service, and the backend is a database");
  section.require("sql", "\"select * from users where id = $1\"");
  route.methods = read_methods(section, {"GET"});
  gateway::SqlAction action{.backend = database.name};
  backend::SqlRouteSettings& statement = action.statement;
  statement.name = route.name();
  statement.sql = section.text("sql").value_or("");
  statement.params = section.texts("params").value_or(Names());
  check_parameter_names(section, "params", statement.params);
  statement.returns = section
                          .choice<backend::Returns>(
                              "returns", {{"one", backend::Returns::one}, {"many", backend::Returns::many}})
                          .value_or(statement.returns);
  statement.batch = section.boolean("batch").value_or(statement.batch);
  statement.max_result_bytes =
      section.bytes("max_object_size", 1, base::gib).value_or(statement.max_result_bytes);
  statement.read_only = section.boolean("read_only").value_or(takes_reads(route.methods));
  if (takes_reads(route.methods) && !statement.read_only)
    section.reject("read_only", "a GET route cannot write; use method = \"POST\"");
  if (statement.read_only) {
    reject_any(section, {"invalidates"}, "a read changes nothing; put this on the route that writes");
  } else {
    reject_any(section, {"ttl", "stale_while_revalidate", "stale_if_error", "invalidated_by"},
               "a write is never stored; if this statement only reads, add read_only = true");
  }
  action.invalidated_by = section.texts("invalidated_by").value_or(Names());
  if (database.kind != backend::BackendKind::postgres && !action.invalidated_by.empty()) {
    section.reject("invalidated_by",
                   "only PostgreSQL has NOTIFY; use `invalidates` on the routes that write");
  }
  if (route.keys.empty() && std::ranges::contains(statement.params, "key.name"))
    section.reject("params", "key.name needs `keys` on the route");
  route.action = std::move(action);
}

void read_queue_action(const Section& section, const service::BrokerSettings& broker, RouteSettings& route) {
  reject_any(section, {"backend", "sql", "params"},
             "a route has a `queue` or a `backend`, not both; [[drains]] takes a queue to a backend");
  reject_any(section, {"invalidates"}, "nothing has changed when a message is queued; put this on the drain");
  route.methods = read_methods(section, {"POST"});
  if (takes_reads(route.methods)) section.reject("method", "a GET route cannot write; use \"POST\"");
  gateway::QueueAction action{section.text("queue").value_or(""), section.text("group").value_or("")};
  check_parameter_names(section, "group", {action.group});
  if (action.queue.ends_with(".fifo")) section.require("group", "\"customer_id\"");
  if (!broker.queues.contains(action.queue)) {
    Names known;
    for (const auto& [name, settings] : broker.queues) known.push_back(name);
    section.reject_name("queue", "queue", action.queue, known);
  }
  route.action = std::move(action);
}

void read_backend_action(const Section& section, std::span<const backend::BackendSettings> backends,
                         RouteSettings& route) {
  route.cache = read_route_cache(section);
  route.invalidates = read_invalidates(section);
  section.require("backend", "\"app\"");
  const auto name = section.text("backend");
  const auto found = std::ranges::find(backends, name.value_or(""), &backend::BackendSettings::name);
  if (found == backends.end()) {
    Names known;
    for (const backend::BackendSettings& backend : backends) known.push_back(backend.name);
    if (name) section.reject_name("backend", "backend", *name, known);
    // Read on, so that the other keys are not reported as unknown.
    if (section.has("sql")) return read_sql_action(section, {.kind = backend::BackendKind::postgres}, route);
  }
  if (found == backends.end() || found->kind == backend::BackendKind::http)
    return read_http_action(section, name.value_or(""), route);
  read_sql_action(section, *found, route);
}

void read_route_keys(const Section& section, const gateway::GatewaySettings& gateway, RouteSettings& route) {
  route.keys = section.texts("keys").value_or(Names());
  route.is_public = section.boolean("public").value_or(false);
  for (const std::string& name : route.keys) {
    if (gateway.keys.contains(name)) continue;
    Names known;
    for (const auto& [known_name, token] : gateway.keys) known.push_back(known_name);
    return section.reject_name("keys", "key in [gateway.keys]", name, known);
  }
  if (section.has("keys") && route.keys.empty())
    section.reject("keys", "name at least one key, or leave this out");
  if (route.is_public && !route.keys.empty())
    section.reject("public", "a route with `keys` is not public; remove one of the two");
}

bool host_covers(std::string_view wide, std::string_view narrow) {
  return wide.empty() || wide == narrow ||
         (wide.starts_with('*') && narrow.size() >= wide.size() && narrow.ends_with(wide.substr(1)));
}

// Returns whether `earlier` takes every request that `route` would.
bool note_if_hidden(const Section& section, const RouteSettings& earlier, const RouteSettings& route) {
  if (!host_covers(earlier.host, route.host) || !earlier.path.covers(route.path)) return false;
  const auto is_taken = [&](const std::string& method) {
    return std::ranges::contains(earlier.methods, method) ||
           (method == "HEAD" && std::ranges::contains(earlier.methods, "GET"));
  };
  if (earlier.methods.empty() || (!route.methods.empty() && std::ranges::all_of(route.methods, is_taken))) {
    const std::string cause = fmt::format("the route {} takes these requests first", earlier.name());
    if (!route.keys.empty() || route.admission) {
      section.reject("path", cause + ", so this one would guard nothing; move it up");
    } else {
      section.warn("path", cause + ", so this one is never used; move it up");
    }
    return true;
  }
  // On one path, open reads above guarded writes are usual. Under a wider path they are more likely a slip.
  if (!route.keys.empty() && earlier.keys.empty() && !route.path.covers(earlier.path) &&
      (route.methods.empty() || std::ranges::any_of(route.methods, is_taken))) {
    section.warn("path", fmt::format("the route {} takes some of these requests first, and asks for no key",
                                     earlier.name()));
  }
  return false;
}

RouteSettings read_route(const Section& section, const gateway::GatewaySettings& gateway,
                         std::span<const backend::BackendSettings> backends,
                         const service::BrokerSettings& broker) {
  RouteSettings route;
  section.require("path", "\"/users/{id}\"");
  route.path = section.parsed("path", gateway::PathPattern::parse).value_or(route.path);
  route.host = base::to_lower(section.text("host").value_or(""));
  if (route.host.contains('/') || (route.host.contains(':') && !route.host.ends_with(']'))) {
    section.reject("host",
                   R"(expected a name with no scheme or port, such as "api.example.com" or "*.example.com")");
  }
  route.admission = read_admission(section.table("admission"));
  read_route_keys(section, gateway, route);
  if (section.has("queue")) {
    read_queue_action(section, broker, route);
  } else {
    read_backend_action(section, backends, route);
  }
  route.max_body_bytes = section.bytes("max_body_size").value_or(route.max_body_bytes);

  const bool open_to_all =
      route.keys.empty() && !route.is_public && !gateway.listener.address.ip.is_loopback();
  if (open_to_all && !std::holds_alternative<gateway::HttpAction>(route.action)) {
    section.reject("",
                   "the gateway listens beyond loopback, so anybody could call this route; add `keys`, or "
                   "public = true");
  }
  return route;
}

}  // namespace

std::vector<RouteSettings> read_routes(const Section& root, const gateway::GatewaySettings& gateway,
                                       std::span<const backend::BackendSettings> backends,
                                       const service::BrokerSettings& broker) {
  std::vector<RouteSettings> routes;
  gateway::Router above;
  for (const Section& section : root.table_list("routes")) {
    RouteSettings route = read_route(section, gateway, backends, broker);
    if (route.path.text().empty()) continue;
    // A pattern that covers this one also matches its text.
    for (const size_t index : above.match(route.path.text())) {
      if (note_if_hidden(section, routes[index], route)) break;
    }
    above.add(route.path, routes.size());
    routes.push_back(std::move(route));
  }
  return routes;
}

}  // namespace stockade::app
