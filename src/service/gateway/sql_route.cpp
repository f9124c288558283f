#include "service/gateway/sql_route.h"

#include "base/url.h"
#include "service/gateway/labels.h"
#include "service/gateway/parameters.h"
#include "service/gateway/request_class.h"

namespace stockade::gateway {

using ReplyKind = backend::SqlReply::Kind;

base::Result<std::shared_ptr<Route>> SqlRoute::make(std::shared_ptr<Core> core, const RouteSettings& settings,
                                                    std::shared_ptr<backend::Backend> backend) {
  auto* database = dynamic_cast<backend::SqlBackend*>(backend.get());
  if (database == nullptr) return base::fail("`sql` needs a PostgreSQL or SQLite backend");
  auto route = std::make_shared<SqlRoute>(std::move(core), settings, std::move(backend));
  auto statement = database->prepare(route->action().statement);
  if (!statement) return std::unexpected(statement.error());
  route->statement_ = std::move(*statement);
  return route;
}

void SqlRoute::handle(Client client) {
  const backend::SqlRouteSettings& statement = action().statement;
  Parameters parameters(client, settings.path);
  Values values;
  values.reserve(statement.params.size());
  for (const std::string& name : statement.params) {
    auto value = parameters.get(name);
    if (!value) return client.send_error(400, value.error().message);
    values.push_back(std::move(*value));
  }
  if (statement.read_only) return handle_read(std::move(client), std::move(values));
  std::vector<Purge> purges = declared_purges(parameters.as_path_values());
  purges.push_back({Purge::Kind::path, std::string(client.request().path())});
  handle_write(std::move(client), std::move(values), std::move(purges));
}

// Requests join while the statement is not yet analysed, and land_reply() decides whether they may share.
bool SqlRoute::may_collapse() const {
  return settings.cache.collapse && (settings.cache.collapse_volatile ||
                                     statement_->get_determinism() != backend::Determinism::is_volatile);
}

bool SqlRoute::allows_staleness() const {
  return settings.cache.ttl.value_or(0s) + settings.cache.stale_while_revalidate > 0s;
}

void SqlRoute::handle_read(Client&& client, Values values) {
  thread_local std::string key;
  key = key_prefix();
  for (size_t i = 0; i < values.size(); ++i) {
    statement_->canonicalize(i, values[i]);
    base::append(key, base::Digits(values[i].text.size()), static_cast<char>(values[i].kind), values[i].text);
    if (values[i].type_version != 0) base::append(key, '@', base::Digits(values[i].type_version), ';');
  }
  // Parts of the path that are not bound still tell responses apart, because a purge names paths.
  const std::string_view path = client.request().path();
  const auto make_label = [&] {
    return target_label(is_canonical(path, values) ? path : canonical_path(path).value_or(std::string(path)));
  };
  const auto is_unbound = [&](const PathPattern::Segment& segment) {
    return segment.is_name && !std::ranges::contains(action().statement.params, segment.text);
  };
  if (settings.path.takes_rest() || std::ranges::any_of(settings.path.segments(), is_unbound))
    key += make_label();

  auto found = read(client, key, {}, std::ref(make_label));
  if (!found) return;
  const bool asks_peers = has_peers_for(*found) && may_store();
  Departure departure = depart(std::move(client), std::move(*found));
  if (!asks_peers) return query(std::move(departure), std::move(values));
  // A result from before this node was listening may have been outdated by a NOTIFY that no node heard.
  ask_peers(std::move(departure), {}, listening_since_,
            [this, values = std::move(values)](Departure cleared) mutable {
              query(std::move(cleared), std::move(values));
            });
}

void SqlRoute::query(Departure&& departure, Values values) {
  Flight& flight = *departure.flight;
  net::Loop& loop = core->workers[flight.home].loop;
  const backend::Priority priority = departure.priority();
  backend::SqlCallOptions options;
  if (departure.leader.exchange) options.request_class = classify_client(departure.leader);
  options.has_stale_fallback = flight.stale && flight.stale->freshness.usable_on_error(loop.now());
  if (!allows_staleness()) options.started = {departure.flight, &flight.is_sealed};
  // may_store() is read after the flight is in the table, where the purge that follows any change will find
  // it.
  flight.ticket = statement_->call(
      std::move(values), priority, loop,
      [self = shared(this), departure = std::move(departure), started_at = base::now(),
       storable = may_store()](backend::SqlReply reply) mutable {
        self->land_reply(departure, std::move(reply), started_at, storable);
      },
      std::move(options));
}

void SqlRoute::land_reply(Departure& departure, backend::SqlReply reply, base::Instant started_at,
                          bool storable) {
  if (reply.kind == ReplyKind::refused) return land_refusal(departure, reply.refusal);
  if (reply.kind == ReplyKind::types_changed) {
    // The waiters may have different keys under the new types, so each binds its own request again.
    land(departure, {.kind = Landing::Kind::moot});
    if (departure.leader.exchange) handle(std::move(departure.leader));
    return;
  }
  if (reply.kind == ReplyKind::backend_error) {
    return land_failure(departure, std::make_shared<Failure>(reply.status, std::move(reply.body)));
  }
  const CacheSettings& cache = settings.cache;
  const base::Instant now = departure.leader.worker->loop.now();
  const policy::Lifetime lifetime{cache.ttl.value_or(0s), cache.stale_while_revalidate, cache.stale_if_error};
  const bool keep = storable && reply.kind == ReplyKind::answer &&
                    lifetime.fresh + lifetime.stale_while_revalidate + lifetime.stale_if_error > 0s;
  if (keep) reply.body.shrink_to_fit();
  static constexpr base::Header json{"Content-Type", "application/json"};
  const auto response =
      std::make_shared<Stored>(Stored{.status = reply.status,
                                      .headers = base::HeaderBlock({&json, 1}),
                                      .body = std::make_shared<const std::string>(std::move(reply.body)),
                                      .born_at = now});
  if (reply.kind == ReplyKind::answer && !answered_) answered_ = true;
  response->joinable =
      cache.collapse_volatile || statement_->get_determinism() == backend::Determinism::is_stable;
  Landing landing{.waiters_go_alone = !response->joinable};
  if (!allows_staleness())
    landing.good_for_arrivals_until = response->joinable ? started_at : base::Instant::min();
  land_response(departure, response, {lifetime, std::max(now, started_at) - started_at, keep},
                std::move(landing));
  if (departure.leader.exchange)
    departure.leader.send(response, keep ? "fwd=miss; stored" : "fwd=miss", false);
}

// A write runs even if its client leaves: one that has sent a request may not care to wait.
void SqlRoute::handle_write(Client client, Values values, std::vector<Purge> purges) {
  net::Loop& loop = client.worker->loop;
  backend::SqlCallOptions options{.request_class = classify_client(client)};
  statement_->call(
      std::move(values), backend::Priority::live, loop,
      [core = core, &loop, client = std::move(client),
       purges = std::move(purges)](const backend::SqlReply& reply) mutable {
        if (reply.kind == ReplyKind::refused)
          return client.send_failure(*refusal_failure(reply.refusal), nullptr);
        if (reply.kind != ReplyKind::request_error) core->purge(purges);
        if (reply.kind == ReplyKind::request_error || !core->peers)
          return client.send_json(reply.status, reply.body);
        // The client's next read may go to any node.
        core->peers->after_purges(loop, [core, client = std::move(client), status = reply.status,
                                         body = reply.body]() mutable { client.send_json(status, body); });
      },
      std::move(options));
}

// Whether `path` spells each of `values` as it stands, as nearly all do.
bool SqlRoute::is_canonical(std::string_view path, const Values& values) const {
  const std::vector<std::string>& params = action().statement.params;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto written = settings.path.capture(path, params[i]);
    if (written && written != values[i].text) return false;
  }
  return !path.contains('%');
}

std::optional<std::string> SqlRoute::canonical_path(std::string_view path) const {
  const std::vector<std::string>& params = action().statement.params;
  if (!action().statement.read_only || settings.path.takes_rest()) return std::nullopt;
  const Purge filled = settings.path.fill([&](std::string_view name) {
    backend::SqlValue value{backend::SqlValue::Kind::text,
                            base::percent_decode(*settings.path.capture(path, name)).value_or("")};
    const auto bound = std::ranges::find(params, name);
    if (bound != params.end()) statement_->canonicalize(bound - params.begin(), value);
    return std::optional(std::move(value.text));
  });
  return filled.value;
}

// Only in a cluster can a route hold responses before its database has answered it.
bool SqlRoute::knows_spellings() const { return answered_ || !core->peers || !action().statement.read_only; }

void SqlRoute::count_listener(int change) {
  listening_since_ = base::now();
  listeners_ += change;
  const Cache::Match match = everything();
  core->cache.purge({&match, 1});
}

}  // namespace stockade::gateway
