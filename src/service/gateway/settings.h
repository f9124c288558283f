#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backend/sql/route.h"
#include "net/http_server.h"
#include "net/spool.h"
#include "policy/token_bucket.h"
#include "service/gateway/path_pattern.h"

namespace stockade::gateway {

struct AdmissionSettings {
  enum class Per { all, client, key, header };

  policy::Rate rate;
  Per per = Per::client;
  std::string header;
  size_t max_clients = 1'000'000;

  bool operator==(const AdmissionSettings&) const = default;
};

struct CacheSettings {
  std::optional<base::Duration> ttl;
  base::Duration stale_while_revalidate{};
  base::Duration stale_if_error{};
  base::Duration error_hold = 1s;
  bool collapse = true;
  bool collapse_volatile = false;  // Whether that holds for a volatile SQL statement too.
  size_t max_object_bytes = 16 * base::mib;

  bool operator==(const CacheSettings&) const = default;
};

struct HttpAction {
  std::string backend;
  bool heuristic_freshness = false;
  bool preserve_host = true;
  std::vector<std::string> ignore_headers;
  std::vector<std::string> ignore_query;  // These three are wire::NamePatterns.
  std::vector<std::string> ignore_cookies;
  std::vector<std::string> bypass_cookies;

  bool operator==(const HttpAction&) const = default;
};

struct SqlAction {
  std::string backend;
  backend::SqlRouteSettings statement;
  std::vector<std::string> invalidated_by;  // NOTIFY channels.

  bool operator==(const SqlAction&) const = default;
};

struct QueueAction {
  std::string queue;
  std::string group;  // A parameter's name.

  bool operator==(const QueueAction&) const = default;
};

struct RouteSettings {
  PathPattern path;
  std::vector<std::string> methods;  // Empty for all. GET brings HEAD with it.
  std::string host;                  // Lower case; "*.example.com" or empty for any.
  std::vector<std::string> keys;     // Any one of these opens the route. Empty if it needs none.
  bool is_public = false;
  std::optional<AdmissionSettings> admission;
  uint64_t max_body_bytes = base::mib;
  CacheSettings cache;
  std::vector<PathPattern> invalidates;
  std::variant<HttpAction, SqlAction, QueueAction> action;

  // "GET /users/{id}"
  std::string name() const;

  bool operator==(const RouteSettings&) const = default;
};

struct GatewaySettings {
  net::ListenerSettings listener;
  std::vector<net::Network> trusted_proxies;
  std::map<std::string, std::string> keys;  // Bearer tokens, by name.
  std::optional<AdmissionSettings> admission;
  std::vector<RouteSettings> routes;

  size_t cache_bytes = 256 * base::mib;
  size_t max_waiters = 100'000;  // Joined to others' fetches.
  size_t max_streams = 10'000;   // WebSockets and event streams.
  base::Duration stream_idle_timeout = 1h;
  net::SpoolSettings spool;
  std::string access_log;  // A file, "-" for standard output, or empty for none.
};

}  // namespace stockade::gateway
