#include "service/gateway/gateway.h"

#include "service/gateway/access_log.h"
#include "service/gateway/http_route.h"
#include "service/gateway/route_table.h"

namespace stockade::gateway {
namespace {

constexpr size_t max_request_id = 200;

Client identify(net::Exchange exchange, Worker& worker) {
  const RouteTable& table = *worker.table;
  const net::Request& request = exchange.request();
  Client client{.exchange = std::move(exchange), .worker = &worker, .address = request.peer};
  client.via_proxy = is_trusted(request.peer, table.settings.trusted_proxies);
  if (client.via_proxy) client.address = find_client_address(request, table.settings.trusted_proxies);
  client.key_name = table.find_key(request);
  if (const auto id = request.header("x-request-id"); id && id->size() <= max_request_id) {
    base::append_header(client.reply_lines, "X-Request-Id", *id);
  }
  return client;
}

// A SQL or queue route with no keys relies on being on loopback, where any web page can reach it too.
bool is_from_another_site(const net::Request& request, const RouteSettings& route) {
  return !std::holds_alternative<HttpAction>(route.action) && route.keys.empty() && !route.is_public &&
         request.method != "GET" && request.header("sec-fetch-site") == "cross-site";
}

bool may_use(const Route* route, const Client& client) {
  return route == nullptr || route->settings.keys.empty() ||
         std::ranges::contains(route->settings.keys, client.key_name);
}

// Admission tables that could not rule at once, the route's before the gateway's. Only a cluster has any.
using Undecided = std::vector<std::shared_ptr<Admission>>;

bool may_pass(const std::shared_ptr<Admission>& admission, Client& client, Undecided& undecided) {
  if (!admission) return true;
  const Admission::Verdict verdict = admission->admit(client);
  if (verdict == Admission::Verdict::undecided) undecided.insert(undecided.begin(), admission);
  return verdict != Admission::Verdict::refused;
}

// Returns the client's route, or answers it and returns null.
Route* admit(Client& client, Undecided& undecided) {
  Worker& worker = *client.worker;
  const RouteTable& table = *worker.table;
  worker.core.counters.requests.add();
  worker.count_busiest(client);
  if (!may_pass(table.admission, client, undecided)) return nullptr;
  // Its bucket's name must be read before an answer takes the request away.
  const std::string debtor = undecided.empty() ? std::string() : table.admission->bucket_name(client);

  const RouteTable::Match match = table.match(client.request());
  if (match.route == nullptr && match.allowed_methods.empty()) {
    client.send_error(404, "no route matches");
  } else if (match.route == nullptr) {
    base::append_header(client.reply_lines, "Allow", match.allowed_methods);
    client.send_error(405, "no route for this path takes this method");
  } else if (std::holds_alternative<HttpAction>(match.route->settings.action) &&
             has_dot_segment(client.request().path())) {
    client.send_error(400, "the path has a . or .. segment");
  } else if (!may_use(match.route, client) || !may_use(match.lookalike, client)) {
    if (client.key_name.empty()) client.reply_lines += "WWW-Authenticate: Bearer\r\n";
    client.send_error(client.key_name.empty() ? 401 : 403, "this route needs one of its bearer keys");
  } else if (is_from_another_site(client.request(), match.route->settings)) {
    client.send_error(403, "a page on another site may not use this route unless it is public");
  } else if (may_pass(match.admission(), client, undecided)) {
    return match.route;
  }
  if (!undecided.empty()) table.admission->charge(debtor, worker.loop);
  return nullptr;
}

// NTLM and Negotiate (RFC 4559) authenticate a connection, so later requests on it carry no credentials.
bool authenticates_connection(const base::Header& header) {
  return base::iequals(header.name, "authorization") &&
         (base::istarts_with(header.value, "ntlm") || base::istarts_with(header.value, "nego") ||
          base::istarts_with(header.value, "kerberos"));
}

void dispatch_to_route(Route& route, Client&& client) {
  if (!std::holds_alternative<HttpAction>(route.settings.action)) return route.handle(std::move(client));
  if (std::ranges::any_of(client.request().headers, authenticates_connection))
    client.exchange.make_connection_private();
  if (!client.exchange.is_connection_private()) return route.handle(std::move(client));
  static_cast<HttpRoute&>(route).pass(std::move(client));
}

// What admit_body() decided, for handle(). A reload may come between the two.
struct Admitted {
  std::shared_ptr<Route> route;
  Client client;
  Undecided undecided;
};

void proceed(Admitted admitted) {
  if (admitted.undecided.empty()) return dispatch_to_route(*admitted.route, std::move(admitted.client));
  const std::shared_ptr<Admission> admission = std::move(admitted.undecided.back());
  admitted.undecided.pop_back();
  admission->decide(
      std::move(admitted.client),
      [route = std::move(admitted.route), rest = std::move(admitted.undecided)](Client client) mutable {
        proceed({std::move(route), std::move(client), std::move(rest)});
      });
}

}  // namespace

Gateway::Gateway(const net::Loops& loops, service::Broker* broker, std::shared_ptr<Peers> peers)
    : core_(std::make_shared<Core>(loops, broker, std::move(peers))) {
  apply(std::make_shared<const RouteTable>(GatewaySettings(), backend::Backends()));
}

Gateway::~Gateway() {
  const Prepared last = core_->table();
  {
    const std::lock_guard lock(core_->mutex);
    core_->current_table.reset();
  }
  for (Worker& worker : core_->workers) worker.loop.run_and_wait([&] { worker.switch_to(nullptr); });
  last->stop_listening(nullptr);
}

base::Result<Gateway::Prepared> Gateway::prepare(const GatewaySettings& settings,
                                                 const backend::Backends& backends) const {
  return RouteTable::build(core_, settings, backends, core_->table().get());
}

void Gateway::apply(Prepared table) {
  const Prepared previous = core_->table();
  net::Spool::configure(table->settings.spool);
  core_->cache.set_capacity(table->settings.cache_bytes);
  {
    const std::lock_guard lock(core_->mutex);
    core_->current_table = table;
    for (const auto& backend : previous ? previous->backends.all() : decltype(previous->backends.all())()) {
      if (table->backends.find(backend->name()) != backend)
        core_->retired_operations += backend->operations();
    }
  }
  for (Worker& worker : core_->workers) worker.loop.run_and_wait([&] { worker.switch_to(table); });
  if (!previous) return;
  previous->stop_listening(table.get());
  std::vector<Cache::Match> outdated;
  for (const auto& route : previous->routes) {
    if (!std::ranges::contains(table->routes, route)) outdated.push_back(route->everything());
  }
  core_->cache.purge(outdated);
}

uint64_t Gateway::admit_body(net::Exchange& exchange) {
  Client client = identify(std::move(exchange), core_->worker());
  Undecided undecided;
  Route* const route = admit(client, undecided);
  if (route == nullptr) return 0;
  exchange = std::move(client.exchange);
  if (std::holds_alternative<HttpAction>(route->settings.action)) exchange.exempt_spooled_body();
  exchange.attach(
      std::make_shared<Admitted>(route->shared_from_this(), std::move(client), std::move(undecided)));
  return route->settings.max_body_bytes;
}

void Gateway::handle(net::Exchange exchange) {
  if (const auto admitted = std::static_pointer_cast<Admitted>(exchange.attach(nullptr))) {
    admitted->client.exchange = std::move(exchange);
    return proceed(std::move(*admitted));
  }
  Client client = identify(std::move(exchange), core_->worker());
  Undecided undecided;
  Route* const route = admit(client, undecided);
  if (route == nullptr) return;
  if (undecided.empty()) return dispatch_to_route(*route, std::move(client));
  proceed({route->shared_from_this(), std::move(client), std::move(undecided)});
}

void Gateway::refuse(net::Exchange exchange, int status, std::string_view reason) {
  if (status == 503) {
    core_->counters.rejected.add();
    core_->counters.shed.add();
  }
  exchange.respond_error(status, reason);
}

void Gateway::on_answered(const net::Request& request, const net::Answered& answered) {
  Worker& worker = core_->worker();
  worker.latencies.record(answered.elapsed);
  if (const RouteTable& table = *worker.table; table.access_log) {
    table.access_log->add(request, answered, find_client_address(request, table.settings.trusted_proxies),
                          worker.loop.wall_now());
  }
}

size_t Gateway::purge(std::span<const Purge> purges) { return core_->purge(purges); }

Gateway::Busiest Gateway::busiest(size_t count) const {
  Busiest busiest;
  for (Worker& worker : core_->workers) {
    const std::lock_guard lock(worker.busiest_mutex);
    worker.busiest_paths.merge_into(busiest.paths, base::now());
    worker.busiest_clients.merge_into(busiest.clients, base::now());
  }
  for (auto* entries : {&busiest.paths, &busiest.clients}) {
    entries->resize(std::min(count, entries->size()));
    for (auto& entry : *entries) entry.name = base::printable(entry.name);
  }
  return busiest;
}

void Gateway::report(base::Report& report) const {
  std::unique_lock lock(core_->mutex);
  const Prepared table = core_->current_table;
  uint64_t operations = core_->retired_operations;
  lock.unlock();
  for (const auto& backend : table->backends.all()) operations += backend->operations();
  size_t buckets = table->admission ? table->admission->client_count() : 0;
  for (const auto& route : table->routes) buckets += route->admission ? route->admission->client_count() : 0;
  base::Histogram::Snapshot latencies;
  for (const Worker& worker : core_->workers) {
    const base::Histogram::Snapshot part = worker.latencies.snapshot();
    std::ranges::transform(latencies.counts, part.counts, latencies.counts.begin(), std::plus());
    latencies.sum += part.sum;
  }

  const Core::Counters& count = core_->counters;
  const Cache::Usage cache = core_->cache.usage();
  report.add("gateway")
      .counter("requests", "Requests received.", count.requests.value())
      .counter("backend_operations", "Requests, statements and transactions sent to backends.", operations)
      .counter("cache_hits", "Requests answered from the cache.", count.cache_hits.value())
      .counter("collapsed", "Requests answered by another request's fetch.", count.collapsed.value())
      .counter("rejected", "Requests answered 429 or 503 by Stockade.", count.rejected.value())
      .counter("rate_limited", "Requests refused by admission.", count.rate_limited.value())
      .counter("shed", "Requests answered 503 by Stockade.", count.shed.value())
      .counter("stale", "Requests given a stale response.", count.stale.value())
      .counter("refreshes", "Fetches started with no client waiting.", count.refreshes.value())
      .counter("held", "Requests given a recent error in place of a new fetch.", count.held.value())
      .counter("purged", "Stored responses dropped by invalidation.", count.purged.value())
      .counter("cache_evictions", "Stored responses dropped for room.", cache.evictions)
      .counter("access_log_dropped", "Access log lines dropped.",
               table->access_log ? table->access_log->dropped() : 0)
      .gauge("cache_bytes", "Memory that the cache holds.", static_cast<double>(cache.bytes))
      .gauge("cache_entries", "Stored responses.", static_cast<double>(cache.entries))
      .gauge("waiters", "Requests waiting for another request's fetch.", static_cast<double>(core_->waiters))
      .gauge("streams", "Open WebSockets and event streams.", static_cast<double>(core_->streams))
      .gauge("buckets", "Token buckets that admission remembers.", static_cast<double>(buckets))
      .histogram("request_duration_seconds", "Time from a request's head to its answer.", latencies);
  net::Spool::report(report);
}

}  // namespace stockade::gateway
