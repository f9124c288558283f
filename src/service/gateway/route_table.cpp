#include "service/gateway/route_table.h"

#include "backend/background.h"
#include "base/digest.h"
#include "service/gateway/access_log.h"
#include "service/gateway/labels.h"
#include "service/gateway/notification_buffer.h"
#include "service/gateway/sql_route.h"

namespace stockade::gateway {
namespace {

// Notifications are applied in batches, and the pause after each is long enough to keep purging to a tenth of
// the background loop's time. The first notification after a pause is applied at once.
constexpr size_t max_purges_per_channel = 10'000;
constexpr base::Duration min_flush_interval = 5ms;
constexpr int flush_pause_factor = 9;

bool host_matches(std::string_view wanted, const net::Request& request) {
  if (wanted.empty()) return true;
  std::string_view host = request.header("host").value_or("");
  if (!host.ends_with(']')) host = host.substr(0, host.rfind(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  if (!wanted.starts_with('*')) return base::iequals(host, wanted);
  wanted.remove_prefix(1);
  return host.size() > wanted.size() && base::iequals(host.substr(host.size() - wanted.size()), wanted);
}

bool method_matches(const std::vector<std::string>& wanted, std::string_view method) {
  return wanted.empty() || std::ranges::any_of(wanted, [&](std::string_view each) {
           return each == method || (each == "GET" && method == "HEAD");
         });
}

std::string_view backend_name(const RouteSettings& route) {
  if (const auto* http = std::get_if<HttpAction>(&route.action)) return http->backend;
  if (const auto* sql = std::get_if<SqlAction>(&route.action)) return sql->backend;
  return {};
}

}  // namespace

// One database's NOTIFY channels, and the routes that they guard.
struct RouteTable::Listener {
  ~Listener() { stop(); }

  void set_proven(bool now) {
    if (std::exchange(proven, now) == now) return;
    for (const auto& route : routes) route->count_listener(now ? 1 : -1);
  }

  // Returns the names of the channels.
  std::vector<std::string> make_buffers() {
    std::map<std::string, std::vector<PathPattern>> paths_by_channel;
    for (const auto& route : routes) {
      for (const std::string& channel : route->action().invalidated_by)
        paths_by_channel[channel].push_back(route->settings.path);
    }
    std::vector<std::string> channels;
    for (auto& [channel, paths] : paths_by_channel) {
      buffers.try_emplace(channel, std::move(paths), max_purges_per_channel);
      channels.push_back(channel);
    }
    return channels;
  }

  void add_notification(std::string_view channel, std::string_view payload) {
    const auto buffer = buffers.find(channel);
    if (buffer == buffers.end()) return;
    buffer->second.add_payload(payload);
    if (std::exchange(flush_pending, true)) return;
    if (!flush_timer) flush_timer.emplace(backend::background_loop(), [this] { flush_purges(); });
    flush_timer->start(std::max<base::Duration>(next_flush - base::now(), 0s));
  }

  void flush_purges() {
    if (!std::exchange(flush_pending, false)) return;
    const base::Instant started = base::now();
    for (auto& [channel, buffer] : buffers) {
      if (const auto purges = buffer.take_purges(); !purges.empty()) routes.front()->core->purge(purges);
    }
    const base::Instant finished = base::now();
    next_flush = finished + std::max(min_flush_interval, flush_pause_factor * (finished - started));
  }

  void stop() {
    if (!subscription) return;
    subscription.reset();
    backend::background_loop().run_and_wait([this] {
      flush_timer.reset();
      flush_purges();
    });
    set_proven(false);
  }

  std::vector<std::shared_ptr<SqlRoute>> routes;
  std::unique_ptr<backend::Subscription> subscription;

  // These belong to the background loop while there is a subscription.
  bool proven = false;
  std::map<std::string, NotificationBuffer, std::less<>> buffers;  // By channel.
  std::optional<net::Timer> flush_timer;
  bool flush_pending = false;
  base::Instant next_flush;
};

RouteTable::RouteTable(GatewaySettings settings, backend::Backends backends)
    : settings(std::move(settings)), backends(std::move(backends)) {}

RouteTable::~RouteTable() = default;

base::Result<std::shared_ptr<const RouteTable>> RouteTable::build(const std::shared_ptr<Core>& core,
                                                                  const GatewaySettings& settings,
                                                                  const backend::Backends& backends,
                                                                  const RouteTable* previous) {
  auto table = std::make_shared<RouteTable>(settings, backends);
  if (auto added = table->add_routes(core, previous); !added) return std::unexpected(added.error());
  if (previous != nullptr && previous->settings.admission == settings.admission) {
    table->admission = previous->admission;
  } else if (settings.admission) {
    table->admission = std::make_shared<Admission>("gateway", *settings.admission, core->peers.get(), "");
  }
  for (const auto& [name, token] : settings.keys) table->key_names_.emplace(base::sha256(token), name);
  if (!settings.access_log.empty()) {
    // Opened again on each reload, which is how a rotated file is let go.
    auto log = AccessLog::open(settings.access_log);
    if (!log) return std::unexpected(log.error());
    table->access_log = std::move(*log);
  }
  if (auto listening = table->listen(previous); !listening) return std::unexpected(listening.error());
  return table;
}

base::Result<> RouteTable::add_routes(const std::shared_ptr<Core>& core, const RouteTable* previous) {
  std::multimap<std::string_view, std::shared_ptr<Route>> reusable;
  if (previous != nullptr) {
    for (const auto& route : previous->routes) reusable.emplace(route->settings.path.text(), route);
  }
  for (const RouteSettings& wanted : settings.routes) {
    const auto backend = backends.find(backend_name(wanted));
    const auto [first, last] = reusable.equal_range(wanted.path.text());
    const auto same = std::find_if(first, last, [&](const auto& old) {
      return old.second->settings == wanted && old.second->backend == backend;
    });
    auto route = same != last ? same->second : make_route(core, wanted, backend);
    if (!route) return base::fail("route {}: {}", wanted.name(), route.error().message);
    router_.add(wanted.path, routes.size());
    routes.push_back(std::move(*route));
    if ((!wanted.keys.empty() || wanted.admission) && std::holds_alternative<HttpAction>(wanted.action))
      lenient_router_.emplace();
  }
  for (size_t i = 0; lenient_router_ && i < routes.size(); ++i) {
    std::string text = base::to_lower(routes[i]->settings.path.text());
    if (text.size() > 1 && text.ends_with('/')) text.pop_back();
    lenient_router_->add(PathPattern::parse(text).value_or(routes[i]->settings.path), i);
  }
  return {};
}

base::Result<> RouteTable::listen(const RouteTable* previous) {
  for (const auto& route : routes) {
    auto guarded = std::dynamic_pointer_cast<SqlRoute>(route);
    if (!guarded || guarded->action().invalidated_by.empty()) continue;
    auto& listener = listeners_[route->backend.get()];
    if (!listener) listener = std::make_shared<Listener>();
    listener->routes.push_back(std::move(guarded));
  }
  for (auto& [backend, listener] : listeners_) {
    if (previous != nullptr && previous->listeners_.contains(backend) &&
        previous->listeners_.at(backend)->routes == listener->routes) {
      listener = previous->listeners_.at(backend);
      continue;
    }
    Listener* const target = listener.get();
    auto subscription = dynamic_cast<backend::SqlBackend&>(*backend).subscribe(
        target->make_buffers(),
        {.on_notify = [target](std::string_view channel,
                               std::string_view payload) { target->add_notification(channel, payload); },
         .on_listening = [target](bool proven) { target->set_proven(proven); }});
    if (!subscription) return base::fail("backend {}: {}", backend->name(), subscription.error().message);
    listener->subscription = std::move(*subscription);
  }
  return {};
}

void RouteTable::stop_listening(const RouteTable* next) const {
  for (const auto& [backend, listener] : listeners_) {
    const bool taken_over =
        next != nullptr && next->listeners_.contains(backend) && next->listeners_.at(backend) == listener;
    if (!taken_over) listener->stop();
  }
}

RouteTable::Match RouteTable::first_match(const Router& router, std::string_view path,
                                          const net::Request& request) const {
  Match match;
  for (const size_t index : router.match(path)) {
    const RouteSettings& route = routes[index]->settings;
    if (!host_matches(route.host, request)) continue;
    if (method_matches(route.methods, request.method)) return {routes[index].get()};
    for (const std::string& method : route.methods) {
      base::append(match.allowed_methods, match.allowed_methods.empty() ? "" : ", ", method,
                   method == "GET" ? ", HEAD" : "");
    }
  }
  return match;
}

RouteTable::Match RouteTable::match(const net::Request& request) const {
  Match match = first_match(router_, request.path(), request);
  if (lenient_router_ && match.route != nullptr &&
      std::holds_alternative<HttpAction>(match.route->settings.action)) {
    match.lookalike = first_match(*lenient_router_, lenient_path(request.path()), request).route;
  }
  return match;
}

std::string_view RouteTable::find_key(const net::Request& request) const {
  constexpr std::string_view scheme = "Bearer ";
  const std::string_view shown = key_names_.empty() ? "" : request.header("authorization").value_or("");
  if (!base::istarts_with(shown, scheme)) return {};
  // Comparing digests lets the time taken say nothing about a token.
  const auto found = key_names_.find(base::sha256(base::trim(shown.substr(scheme.size()))));
  return found == key_names_.end() ? std::string_view() : found->second;
}

void RouteTable::add_matches(const Purge& purge, std::vector<Cache::Match>& matches) const {
  if (purge.kind == Purge::Kind::prefix) return matches.push_back({prefix_label(purge.value), true});
  if (purge.kind == Purge::Kind::route) {
    for (const auto& route : routes) {
      if (route->settings.path.text() == purge.value || route->settings.name() == purge.value)
        matches.push_back(route->everything());
    }
    return;
  }
  const std::string_view path = std::string_view(purge.value).substr(0, purge.value.find('?'));
  matches.push_back({target_label(purge.value), path == purge.value});
  // A SQL route's labels have no query, and spell each value as its type does.
  for (const size_t index : router_.match(path)) {
    if (const std::string target = routes[index]->normalize_target(purge.value); target != purge.value)
      matches.push_back({target_label(target), false, routes[index]->id});
    if (!routes[index]->knows_spellings()) {
      matches.push_back(routes[index]->everything());
    } else if (const auto canonical = routes[index]->canonical_path(path)) {
      matches.push_back({target_label(*canonical), false, routes[index]->id});
    }
  }
}

}  // namespace stockade::gateway
