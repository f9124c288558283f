#include "service/gateway/http_route.h"

#include "base/name_set.h"
#include "service/gateway/forwarding.h"
#include "service/gateway/labels.h"
#include "service/gateway/origin_fetch.h"
#include "service/gateway/parameters.h"
#include "service/gateway/passage.h"
#include "service/gateway/route_table.h"

namespace stockade::gateway {
namespace {

// For the names in `invalidates`. An upload may be far too large to parse on a loop.
constexpr size_t max_searched_body = base::mib;

bool is_safe(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "OPTIONS" || method == "TRACE";
}

bool opens_stream(const net::Request& request) {
  return asks_for_websocket(request) || request.header("accept") == "text/event-stream";
}

// Whether the origin may answer in a way that is true of this request only.
bool must_pass(const net::Request& request) {
  if (request.has_body || (request.method != "GET" && request.method != "HEAD")) return true;
  static constexpr base::NameSet telling{
      "connection", "accept", "upgrade", "if-match", "if-unmodified-since", "x-http-method-override"};
  return std::ranges::any_of(request.headers, [&](const base::Header& header) {
    if (!telling.contains(header.name)) return false;
    // Connection can name headers that the origin then never sees, though they would be in the key.
    if (base::iequals(header.name, "connection")) return names_other_headers(header.value);
    if (base::iequals(header.name, "upgrade")) return asks_for_websocket(request);
    return !base::iequals(header.name, "accept") || header.value == "text/event-stream";
  });
}

// What a Forwarded header (RFC 7239) says of the host and scheme, without what it says of the client.
void append_forwarded_site(std::string_view forwarded, std::string& key) {
  while (!forwarded.empty()) {
    for (std::string_view hop = base::take_until(forwarded, ','); !hop.empty();) {
      const std::string_view pair = base::trim(base::take_until(hop, ';'));
      if (!base::istarts_with(pair, "for=") && !base::istarts_with(pair, "by="))
        base::append(key, "\n;", pair);
    }
  }
}

wire::RequestNormalizer make_normalizer(const HttpAction& action) {
  return {action.ignore_query, action.ignore_cookies, action.bypass_cookies};
}

}  // namespace

HttpRoute::HttpRoute(std::shared_ptr<Core> core, RouteSettings settings,
                     std::shared_ptr<backend::Backend> backend)
    : CachedRoute(std::move(core), std::move(settings), std::move(backend)),
      sharing_rules{.ttl = this->settings.cache.ttl,
                    .heuristic_freshness = std::get<HttpAction>(this->settings.action).heuristic_freshness,
                    .stale_while_revalidate = this->settings.cache.stale_while_revalidate,
                    .stale_if_error = this->settings.cache.stale_if_error,
                    .ignore_headers = std::get<HttpAction>(this->settings.action).ignore_headers},
      normalizer_(make_normalizer(std::get<HttpAction>(this->settings.action))),
      origin_(dynamic_cast<backend::HttpBackend&>(*this->backend)),
      lane_(origin_.budget().make_lane()) {}

// A key ends in a carriage return, which none of its parts can hold, so no key with a selector after it is
// another.
void HttpRoute::make_key(const Client& client, std::string_view method, std::string_view target,
                         std::string& key) const {
  const net::Request& request = client.request();
  key.clear();
  base::append(key, key_prefix(), method.front(), request.header("host").value_or(""), ' ', target);
  if (client.via_proxy) {
    for (const auto& [name, value] : request.headers) {
      if (base::iequals(name, "forwarded")) {
        append_forwarded_site(value, key);
      } else if (is_forwarding_header(name) && !base::iequals(name, "x-forwarded-for") &&
                 !base::iequals(name, "x-real-ip")) {
        base::append(key, '\n', name, ':', value);
      }
    }
  }
  key += '\r';
}

std::string HttpRoute::normalize_target(std::string_view target) const {
  return std::string(normalizer_.normalize_target(target));
}

base::Headers HttpRoute::normalize_headers(const Client& client) const {
  return normalizer_.normalize_request(client.request(), true).headers;
}

void HttpRoute::handle(Client client) {
  if (must_pass(client.request())) return pass(std::move(client));
  const wire::NormalizedRequest request = normalizer_.normalize_request(client.request(), client.keeps_query);
  if (request.has_bypass_cookie) return pass(std::move(client));
  client.ignored = request.ignored;
  thread_local std::string key;
  make_key(client, "GET", request.target, key);
  if (request.method == "HEAD") {
    // A HEAD is never turned into a GET, whose body may be huge and whose effects may not be none.
    const StoredRef whole = core->cache.peek(
        {.key = key, .headers = request.headers, .client = &client, .now = client.worker->loop.now()});
    if (whole) return send_hit(client, whole);
    make_key(client, "HEAD", request.target, key);
  }
  if (auto found = read(client, key, request.headers, [&request] { return target_label(request.target); })) {
    const auto fetch = std::make_shared<OriginFetch>(shared(this), client, request, *found);
    fetch->start(depart(std::move(client), std::move(*found)));
  }
}

void HttpRoute::pass(Client client) {
  Worker& worker = *client.worker;
  const net::Request& request = client.request();
  if (opens_stream(request) && core->streams >= worker.table->settings.max_streams) {
    return client.send_error(503, "too many streams are open");
  }
  const bool safe = is_safe(request.method);
  std::vector<Purge> purges;
  if (!safe) purges = declared_purges(Parameters(client, settings.path, max_searched_body).as_path_values());
  net::OutgoingRequest outgoing = forwarded_request(client, request, settings, false);
  const auto relay = std::make_shared<Passage>(shared(this), std::move(client), safe, std::move(purges));
  relay->wait_with(send(worker, backend::Priority::live, std::move(outgoing), relay));
}

}  // namespace stockade::gateway
