#include "service/gateway/cached_route.h"

#include "service/gateway/cache_shard.h"
#include "service/gateway/route_table.h"
#include "service/gateway/shared_key.h"
#include "wire/cache/conditional.h"

namespace stockade::gateway {
namespace {

// A flight may only show that the key is shareable, what it varies on or that it must be revalidated, and
// several more may be needed to find the scope of an error.
constexpr uint8_t max_joins = 8;

constexpr size_t max_interned_variances = 32;

// How long a node that may be missing purges goes on serving a response.
constexpr base::Duration lifetime_while_unheard = 1s;

bool fits_every_plain_request(const Stored& response) {
  const auto& variance = response.variance;
  return !response.is_restricted() &&
         (!variance || (variance->vary.empty() && !variance->all_headers && response.selector.empty()));
}

}  // namespace

CachedRoute::CachedRoute(std::shared_ptr<Core> core, RouteSettings settings,
                         std::shared_ptr<backend::Backend> backend)
    : Route(std::move(core), std::move(settings), std::move(backend)),
      fingerprint_(this->core->peers ? route_fingerprint(this->settings) : "") {}

std::optional<Cache::Found> CachedRoute::read(Client& client, std::string_view key, base::Headers headers,
                                              std::function<std::string()> label) {
  using Kind = Cache::Found::Kind;
  Cache::Found found =
      core->cache.look_up({.key = key,
                           .headers = headers,
                           .client = &client,
                           .budget = &backend->budget(),
                           .has_route_timed_out = has_timed_out_.load(std::memory_order_relaxed),
                           .route = id,
                           .label = std::move(label),
                           .worker = client.worker->index,
                           .may_join = may_collapse() && client.joins < max_joins,
                           .now = client.worker->loop.now()});
  if (found.kind == Kind::joined) {
    join(std::move(client), std::move(found), wire::has_credentials(headers));
  } else if (found.flight) {
    return found;
  } else if (found.kind == Kind::hit) {
    send_hit(client, found.stored);
  } else if (found.kind == Kind::keep_query) {
    client.keeps_query = true;
    handle(std::move(client));
  } else {
    core->counters.held.add();
    client.send_failure(*found.failure, found.stored);
  }
  return std::nullopt;
}

Departure CachedRoute::depart(Client&& client, Cache::Found&& found) {
  if (found.kind == Cache::Found::Kind::hit) {
    core->counters.refreshes.add();
    send_hit(client, found.stored);
  } else {
    follow_interest(client, found.flight);
  }
  return {std::move(found.flight), std::move(client)};
}

void CachedRoute::send_hit(Client& client, const StoredRef& stored) {
  core->counters.cache_hits.add();
  const base::Instant now = client.worker->loop.now();
  if (now < stored->freshness.fresh_until()) return client.send(stored, "hit", true);
  core->counters.stale.add();
  const bool is_expired = stored->freshness.judge(now, 0) == policy::Freshness::Use::expired;
  client.send(stored, is_expired ? "hit; detail=stale-if-error" : "hit; detail=stale-while-revalidate", true);
}

std::shared_ptr<const wire::Variance> CachedRoute::intern(wire::Variance variance) {
  const std::lock_guard lock(variances_mutex_);
  const auto known = std::ranges::find_if(variances_, [&](const auto& each) { return *each == variance; });
  if (known != variances_.end()) return *known;
  if (variances_.size() == max_interned_variances) variances_.clear();
  return variances_.emplace_back(std::make_shared<const wire::Variance>(std::move(variance)));
}

void CachedRoute::join(Client client, Cache::Found found, bool has_credentials) {
  Worker& worker = *client.worker;
  if (core->waiters >= worker.table->settings.max_waiters) {
    --found.flight->interest;
    return client.send_failure(*refusal_failure(backend::Refusal::too_many_waiters), found.stored);
  }
  ++core->waiters;
  if (client.first_joined_at == base::Instant()) client.first_joined_at = base::now();
  follow_interest(client, found.flight);
  const bool is_plain = !has_credentials && !wire::has_selecting_header(client.request().headers);
  client.exchange.set_aside();
  Party& party = worker.parties[found.flight];
  party.joiners.push_back({.client = std::move(client),
                           .stale = std::move(found.stored),
                           .is_plain = is_plain,
                           .has_deadline = found.has_deadline,
                           .joined_before_seal = !found.flight->is_sealed});
  if (!found.has_deadline) return;
  if (!party.deadline_timer) {
    party.deadline_timer = std::make_unique<net::Timer>(
        worker.loop, [self = shared(this), &party] { self->release_overdue_joiners(party); });
  }
  if (!party.deadline_timer->pending())
    party.deadline_timer->start(*found.flight->join_deadline - worker.loop.now());
}

void CachedRoute::release_overdue_joiners(Party& party) {
  for (Joiner& joiner : std::exchange(party.joiners, {})) {
    if (joiner.has_deadline) {
      --core->waiters;
      retry_read(std::move(joiner.client));
    } else {
      party.joiners.push_back(std::move(joiner));
    }
  }
}

void CachedRoute::retry_read(Client client) {
  if (client.exchange.is_closed()) return client.send_error(499, "the client hung up");
  handle(std::move(client));
}

// A flight that still waits for its permit when the last of its clients leaves is withdrawn.
void CachedRoute::follow_interest(Client& client, const FlightRef& flight) {
  net::Loop& home = core->workers[flight->home].loop;
  client.exchange.on_client_left([&home, flight] {
    if (--flight->interest > 0) return;
    home.post([flight] {
      if (flight->interest == 0) flight->ticket.withdraw();
    });
  });
}

void CachedRoute::ask_peers(Departure departure, base::Headers headers, base::Instant not_before,
                            std::move_only_function<void(Departure)> fetch) {
  Worker& worker = core->workers[departure.flight->home];
  const CacheSlot& slot = *departure.flight->slot;
  const std::string_view key = slot.base_key().substr(key_prefix().size());
  const bool is_http = std::holds_alternative<HttpAction>(settings.action);
  Inquiry inquiry{
      .backend = backend.get(),
      .route = id,
      .key = fingerprint_ +
             (is_http ? without_own_address(key, worker.table->settings.listener.address) : std::string(key)),
      .selector = slot.key.substr(slot.base_key_size),
      .label = slot.path.text,
      .headers = base::HeaderBlock(headers),
      .stale = departure.flight->stale,
      .not_before = not_before,
      .requires_new_fetch = !allows_staleness()};
  if (const Flight& flight = *departure.flight; flight.join_deadline && !flight.credentials.empty())
    inquiry.wait_deadline = *flight.join_deadline;
  core->peers->inquire(std::move(inquiry), worker.loop,
                       [self = shared(this), &worker, departure = std::move(departure),
                        asked_at = base::now(), fetch = std::move(fetch)](Advice advice) mutable {
                         if (!worker.table) return;
                         if (advice.response) return self->adopt(departure, advice, asked_at);
                         if (const FailureRef& failure = advice.failure) {
                           if (!departure.leader.exchange || failure->applies_to(departure.leader))
                             return self->land_failure(departure, failure);
                           departure.flight->error_scope = failure->scope;
                         }
                         departure.claim = std::move(advice.claim);
                         if (departure.flight->interest == 0)
                           return self->land_refusal(departure, backend::Refusal::withdrawn);
                         fetch(std::move(departure));
                       });
}

void CachedRoute::adopt(Departure& departure, const Advice& advice, base::Instant asked_at) {
  if (auto& variance = advice.response->variance) variance = intern(*variance);
  land_response(departure, advice.response, advice.terms,
                {.good_for_arrivals_until = allows_staleness() ? base::Instant::max() : asked_at});
  if (!departure.leader.exchange) return;
  if (!advice.response->may_serve(departure.leader)) {
    departure.leader.keeps_query = true;
    return retry_read(std::move(departure.leader));
  }
  core->counters.collapsed.add();
  departure.leader.send(advice.response, "fwd=miss; collapsed; detail=cluster", true);
}

void CachedRoute::land_response(Departure& departure, const std::shared_ptr<Stored>& response, Terms terms,
                                Landing landing) {
  policy::Lifetime lifetime = terms.lifetime;
  if (core->peers && !core->peers->hears_purges())
    lifetime = {std::min(lifetime.fresh, lifetime_while_unheard)};
  const base::Instant now = core->workers[departure.flight->home].loop.now();
  response->freshness = policy::Freshness(lifetime, terms.fetch_time, now, base::thread_random());
  if (const auto claim = std::move(departure.claim)) {
    response->version = claim->version();
    response->joinable && !response->is_restricted() ? claim->share(response, terms) : claim->decline();
  }
  landing.kind = Landing::Kind::shared;
  landing.response = response;
  landing.keep = terms.keep;
  land(departure, std::move(landing));
}

void CachedRoute::land(Departure& departure, Landing landing) {
  if (const auto claim = std::move(departure.claim); claim && landing.kind != Landing::Kind::moot) {
    // A refusal, or a failure that the request may have caused, says nothing of what another node would get.
    const FailureRef& failure = landing.failure;
    const bool is_outage =
        failure && failure->reached_backend &&
        (failure->scope.is_universal() || (failure->status >= 502 && failure->status <= 504));
    is_outage ? claim->fail(failure) : claim->decline();
  }
  if (landing.kind != Landing::Kind::moot && (!landing.failure || landing.failure->reached_backend)) {
    const bool is_timeout =
        landing.failure && landing.failure->status == 504 && landing.failure->scope.is_universal();
    if (has_timed_out_ != is_timeout) has_timed_out_ = is_timeout;
  }
  const FlightRef& flight = departure.flight;
  const base::Instant now = core->workers[flight->home].loop.now();
  for (const size_t index : core->cache.land(*flight, landing, now)) {
    Worker& worker = core->workers[index];
    worker.loop.post([self = shared(this), &worker, flight, landing] {
      auto party = worker.parties.extract(flight);
      if (!party) return;
      self->core->waiters -= party.mapped().joiners.size();
      for (Joiner& joiner : party.mapped().joiners) self->answer(std::move(joiner), *flight, landing);
    });
  }
}

void CachedRoute::land_failure(Departure& departure, const FailureRef& failure) {
  // The origin's rate limiter decides when a client may try again.
  const bool may_hold = failure->reached_backend && failure->status != 429 && settings.cache.collapse;
  const base::Duration hold = may_hold ? settings.cache.error_hold : 0s;
  land(departure, {.kind = Landing::Kind::failed,
                   .failure = failure,
                   .hold = base::thread_random().between(hold / 2, hold)});
  if (departure.leader.exchange) departure.leader.send_failure(*failure, departure.flight->stale);
}

void CachedRoute::land_refusal(Departure& departure, backend::Refusal refusal) {
  if (refusal != backend::Refusal::withdrawn) return land_failure(departure, refusal_failure(refusal));
  // Somebody may have joined since, and starts again.
  land(departure, {.kind = Landing::Kind::moot});
  departure.leader.send_failure(*refusal_failure(refusal), nullptr);
}

void CachedRoute::answer(Joiner joiner, const Flight& flight, const Landing& landing) {
  Client& client = joiner.client;
  const bool is_current = client.first_joined_at <= landing.good_for_arrivals_until ||
                          (joiner.joined_before_seal && flight.is_sealed && !landing.waiters_go_alone);
  if (landing.kind == Landing::Kind::shared && is_current && landing.response->may_serve(client)) {
    const bool needs_no_headers = joiner.is_plain && fits_every_plain_request(*landing.response);
    if (needs_no_headers && !client.worker->table->access_log) client.exchange.forget_headers();
    if (needs_no_headers || landing.response->fits(normalize_headers(client))) {
      core->counters.collapsed.add();
      return client.send(landing.response, "fwd=miss; collapsed", true);
    }
  }
  // A failure that may have been about its leader earns the others another fetch, while they have time for
  // one.
  if (landing.kind == Landing::Kind::failed &&
      (landing.failure->applies_to(client) || client.joins + 1 >= max_joins ||
       client.worker->loop.now() > client.first_joined_at + backend->timeout())) {
    core->counters.collapsed.add();
    return client.send_failure(*landing.failure, joiner.stale);
  }
  client.joins = landing.waiters_go_alone ? max_joins : client.joins + 1;
  retry_read(std::move(client));
}

}  // namespace stockade::gateway
