#include "service/gateway/origin_fetch.h"

#include "base/http_date.h"
#include "service/gateway/cache_shard.h"
#include "service/gateway/forwarding.h"
#include "wire/cache/accept.h"
#include "wire/cache/conditional.h"

namespace stockade::gateway {
namespace {

// Until then the leader waits for the whole body like the others, and so gets a clean error if that breaks.
// After it, a page that the origin writes bit by bit reaches the leader bit by bit.
constexpr base::Duration gathering_patience = 250ms;

bool is_origin_error(int status) { return status == 429 || (status >= 500 && status != 501); }

// These are about the form of one request, and say nothing of what the next will get.
bool is_about_the_request(int status) {
  return status == 400 || status == 408 || status == 413 || status == 431;
}

// An origin may give any of these to one client only.
bool is_error(int status) { return status >= 400; }

// No normalized fetch follows one of these: it would add load to a failing origin, or lack a cookie that
// grants access.
bool prevents_normalization(int status) { return is_origin_error(status) || status == 401 || status == 403; }

// What frameworks answer when a parameter or a cookie that a handler reads is missing.
bool suggests_missing_input(int status) {
  return status == 400 || status == 404 || status == 422 || status == 500;
}

bool is_worth_storing(const wire::Sharing& sharing) {
  return !sharing.joinable || sharing.lifetime + sharing.stale_while_revalidate + sharing.stale_if_error > 0s;
}

bool needs_revalidation(const wire::Sharing& sharing) {
  return !sharing.joinable && sharing.stale_if_error == 0s;
}

// Others learn the status, and nothing of a body that was not meant for them.
Failure failure_from(int status) {
  return *Failure::make(status, fmt::format("the backend answered {}", status));
}

}  // namespace

OriginFetch::OriginFetch(std::shared_ptr<HttpRoute> route, const Client& client,
                         const wire::NormalizedRequest& normalized, const Cache::Found& found)
    : Relay(std::move(route), client),
      ignored_(normalized.ignored),
      is_probe_(ignored_ != wire::Ignored::nothing && !found.flight->is_normalized),
      is_head_(normalized.method == "HEAD"),
      asked_whole_(found.kind != Cache::Found::Kind::alone || (found.stored && !is_probe_)),
      asks_peers_(route_->has_peers_for(found)),
      outgoing_(is_probe_ ? forwarded_request(client, client.request(), route_->settings, asked_whole_)
                          : forwarded_request(client, normalized, route_->settings, asked_whole_)) {
  const bool is_refresh = found.kind == Cache::Found::Kind::hit;
  if (is_refresh || ignored_ != wire::Ignored::nothing) copied_headers_.emplace(normalized.headers);
  if (is_refresh) refresh_traits_ = get_request_traits(client);
  if (!found.stored || is_probe_) return;
  const std::string conditions = wire::revalidation_lines(found.stored->headers);
  revalidating_ = !conditions.empty();
  outgoing_.headers += conditions;
}

void OriginFetch::start(Departure&& departure) {
  if (!asks_peers_) return send(std::move(departure));
  const base::Headers headers =
      copied_headers_ ? base::Headers(*copied_headers_) : departure.leader.request().headers;
  route_->ask_peers(std::move(departure), headers, base::Instant::min(),
                    [self = shared_from_this(), this](Departure cleared) { send(std::move(cleared)); });
}

void OriginFetch::send(Departure&& departure) {
  departure_ = std::move(departure);
  departure_.flight->ticket =
      route_->send(*client().worker, departure_.priority(), std::move(outgoing_), shared_from_this());
}

base::Headers OriginFetch::request_headers() {
  return copied_headers_ ? base::Headers(*copied_headers_) : client().request().headers;
}

RequestTraits OriginFetch::get_leader_traits() {
  return client().exchange ? get_request_traits(client()) : refresh_traits_;
}

FailureRef OriginFetch::restrict_failure(Failure failure) {
  failure.scope = departure_.flight->error_scope.add_sample(get_leader_traits());
  return std::make_shared<const Failure>(std::move(failure));
}

std::string_view OriginFetch::forward_reason() const {
  return departure_.flight->stale ? "fwd=stale" : "fwd=miss";
}

// Requests that were sent their own ways may find, once they have waited, that one of them has filled the
// cache.
bool OriginFetch::answer_without_asking() {
  if (!client().exchange) return false;
  const StoredRef stored = route_->core->cache.peek({.key = departure_.flight->slot->base_key(),
                                                     .headers = request_headers(),
                                                     .client = &client(),
                                                     .now = client().worker->loop.now()});
  if (!stored) return false;
  route_->land(departure_, {.kind = Landing::Kind::moot});
  route_->send_hit(client(), stored);
  return true;
}

void OriginFetch::on_refused(backend::Refusal refusal) { route_->land_refusal(departure_, refusal); }

std::optional<wire::Sharing> OriginFetch::judge(int status, base::Headers headers) {
  net::Loop& loop = client().worker->loop;
  const wire::Fetched fetched{request_headers(), status, headers, loop.wall_now(),
                              std::max(loop.now(), sent_at) - sent_at};
  return wire::judge_sharing(fetched, route_->sharing_rules);
}

bool OriginFetch::has_usable_stale_response() {
  const StoredRef& stale = departure_.flight->stale;
  return stale && stale->freshness.usable_on_error(client().worker->loop.now());
}

// Nobody waits for the origin to restart while a stale response is allowed.
bool OriginFetch::should_resend(const net::TransportError& cause) {
  if (cause.kind == net::TransportError::unreachable && has_usable_stale_response()) return false;
  return Relay::should_resend(cause);
}

void OriginFetch::on_head(const net::ParsedHead& head) {
  std::vector<base::Header> headers = end_to_end_headers(head.headers);
  if (head.status == 304 && revalidating_) return on_confirmed(headers);
  const bool stale_stands_in = is_origin_error(head.status) && has_usable_stale_response();
  if (stale_stands_in) {
    landed_ = true;
    route_->land_failure(departure_, restrict_failure(failure_from(head.status)));
    return serve_only_client();
  }
  const bool too_large = !is_head_ && head.content_length > route_->settings.cache.max_object_bytes;
  const bool is_own_error = ignored_ != wire::Ignored::nothing && prevents_normalization(head.status);
  auto sharing =
      too_large || is_own_error || is_event_stream(headers) ? std::nullopt : judge(head.status, headers);
  if (departure_.flight->is_normalized && client().exchange && suggests_missing_input(head.status) &&
      (!sharing || ignored_ == wire::Ignored::query)) {
    landed_ = true;
    route_->land(departure_, {.kind = Landing::Kind::incomplete});
    resend_unchanged();
    return serve_only_client();
  }
  if (!sharing) return on_unshareable(head, headers);
  if (is_probe_) return on_probed(head, headers, std::move(*sharing));
  if (head.status != 200 && ignored_ == wire::Ignored::query) resend_unchanged();
  length_ = head.content_length;
  if (!is_head_) body_.reserve(length_.value_or(0));
  prepare(head.status, std::move(headers), std::move(*sharing));
  slow_timer_ = std::make_unique<net::Timer>(client().worker->loop, [this] { on_slow_body(); });
  slow_timer_->start(gathering_patience);
}

void OriginFetch::on_unshareable(const net::ParsedHead& head, base::Headers headers) {
  landed_ = true;
  if (is_origin_error(head.status)) {
    // The leader gets the origin's own page, so it is kept out of this.
    Departure others{.flight = departure_.flight, .claim = std::move(departure_.claim)};
    route_->land_failure(others, restrict_failure(failure_from(head.status)));
  } else {
    const bool shows_nothing =
        is_about_the_request(head.status) || (!asked_whole_ && (head.status == 206 || head.status == 304));
    route_->land(departure_, {.kind = shows_nothing ? Landing::Kind::moot : Landing::Kind::unshareable,
                              .rejected_request =
                                  is_error(head.status) ? std::optional(get_leader_traits()) : std::nullopt});
    resend_unchanged();
  }
  relay_to_leader(head, headers);
}

void OriginFetch::on_probed(const net::ParsedHead& head, const std::vector<base::Header>& headers,
                            wire::Sharing sharing) {
  landed_ = true;
  prepare(head.status, headers, std::move(sharing));
  route_->land(departure_, {.kind = Landing::Kind::probed,
                            .response = response_,
                            .keep = is_worth_storing(sharing_),
                            .needs_revalidation = needs_revalidation(sharing_)});
  relay_to_leader(head, headers);
}

// The response to a normalized request turned out not to be one that its leader may share. It could, for
// example, replace a cookie that was left out.
void OriginFetch::resend_unchanged() {
  if (departure_.flight->is_normalized && client().exchange) route_->pass(std::move(client()));
}

void OriginFetch::relay_to_leader(const net::ParsedHead& head, base::Headers headers) {
  if (head.status == 200 && leader_needs_range()) route_->pass(std::move(client()));
  serve_only_client();
  if (!client().exchange) return;
  if (asked_whole_ &&
      wire::select(client().request(), head.status, headers, 0).kind == wire::Selection::Kind::not_modified) {
    const std::string lines = wire::not_modified_lines(headers) + client().reply_lines;
    client().exchange.respond(
        {.status = 304, .headers = lines, .has_date = base::find_header(headers, "date").has_value()});
    return serve_only_client();
  }
  relaying_ = true;
  relay_head(head, headers, forward_reason());
}

// A range can be cut only from a stored body. For any other, the origin is asked again, with the range.
bool OriginFetch::leader_needs_range() {
  return asked_whole_ && !is_head_ && client().exchange && client().request().header("range");
}

void OriginFetch::on_confirmed(base::Headers not_modified) {
  const Stored& stale = *departure_.flight->stale;
  std::vector<base::Header> headers = wire::freshened(stale.headers, not_modified);
  const auto sharing = judge(stale.status, headers);
  const bool retagged = base::find_header(headers, "surrogate-key").has_value();
  prepare(stale.status, std::move(headers), sharing.value_or(wire::Sharing()));
  response_->body = stale.body;
  response_->head_length = stale.head_length;
  if (!retagged) response_->tags = stale.tags;
  if (sharing) return land_shared(true);
  landed_ = true;
  route_->land(departure_, {.kind = Landing::Kind::unshareable});
  resend_unchanged();
  if (client().exchange) client().send(response_, "fwd=stale; fwd-status=304", false);
}

void OriginFetch::prepare(int status, std::vector<base::Header> headers, wire::Sharing sharing) {
  net::Loop& loop = client().worker->loop;
  response_ = std::make_shared<Stored>();
  Stored& response = *response_;
  for (const base::Header& header : headers) {
    if (!base::iequals(header.name, "surrogate-key")) continue;
    for (std::string_view rest = header.value; !rest.empty();) {
      if (const std::string_view tag = base::take_until(rest, ' '); !tag.empty())
        response.tags.emplace_back(tag);
    }
  }
  std::erase_if(headers, [](const base::Header& header) {
    return base::iequals(header.name, "surrogate-key") || base::iequals(header.name, "age") ||
           base::iequals(header.name, "x-request-id");
  });
  const std::string date = base::find_header(headers, "date") ? "" : base::format_http_date(loop.wall_now());
  if (!date.empty()) headers.push_back({"Date", date});
  response.status = status;
  response.headers = base::HeaderBlock(headers);
  response.has_date = true;
  response.answers_head = is_head_;
  response.head_length = length_;
  response.selector = sharing.variance.selector(request_headers());
  response.variance = route_->intern(std::move(sharing.variance));
  if (!wire::is_readable_by_class(request_headers(), headers))
    response.accept_encoding = base::joined_header(request_headers(), "accept-encoding");
  if (is_error(status) && !is_probe_)
    response.scope = departure_.flight->error_scope.add_sample(to_client_traits(get_leader_traits()));
  response.born_at = loop.now() - sharing.age;
  sharing_ = std::move(sharing);
}

void OriginFetch::on_data(std::string_view piece) {
  if (!landed_ && body_.size() + piece.size() > route_->settings.cache.max_object_bytes) give_up_sharing();
  // Pages are touched only as they are filled, so one large step takes less memory than many doublings.
  if (!landed_ && !length_ && body_.size() > base::mib)
    body_.reserve(route_->settings.cache.max_object_bytes);
  if (!landed_) body_ += piece;
  if (relaying_) relay_data(piece);
}

void OriginFetch::on_slow_body() {
  const auto self = shared_from_this();
  const base::Duration left = sent_at + route_->backend->timeout() - client().worker->loop.now();
  if (left <= 0s) return give_up_sharing();
  slow_timer_->start(left);
  if (client().exchange && !wire::has_selecting_header(client().request().headers)) relay_gathered();
}

void OriginFetch::relay_gathered() {
  if (std::exchange(relaying_, true) || !client().exchange) return;
  relay_head({.status = response_->status, .content_length = length_}, response_->headers, forward_reason());
  flush_head();
  constexpr size_t piece_size = 128 * base::kib;
  for (size_t at = 0; at < body_.size(); at += piece_size)
    relay_data(std::string_view(body_).substr(at, piece_size));
}

// The body is too large to keep, or shows no sign of ending.
void OriginFetch::give_up_sharing() {
  landed_ = true;
  slow_timer_->cancel();
  route_->land(departure_, {.kind = Landing::Kind::unshareable});
  if (leader_needs_range()) route_->pass(std::move(client()));
  relay_gathered();
  std::string().swap(body_);
  serve_only_client();
}

void OriginFetch::on_end() {
  if (!landed_ && may_be_truncated_) give_up_sharing();
  slow_timer_.reset();
  if (!landed_) {
    body_.shrink_to_fit();
    response_->body = std::make_shared<const std::string>(std::move(body_));
    land_shared(false);
  }
  if (relaying_) relay_end();
}

void OriginFetch::land_shared(bool confirmed) {
  landed_ = true;
  const base::Instant now = client().worker->loop.now();
  // A route's ttl runs from the body's end, and the origin's lifetime from its head.
  const base::Duration age = response_->variance->all_headers ? 0s : now - response_->born_at;
  const policy::Lifetime lifetime{sharing_.lifetime - age, sharing_.stale_while_revalidate,
                                  sharing_.stale_if_error};
  response_->joinable = sharing_.joinable;
  const bool keep = is_worth_storing(sharing_);
  Landing landing{.needs_revalidation = needs_revalidation(sharing_)};
  if (!sharing_.joinable) {
    // A confirmation holds for all who asked before it was sought. A new body each time holds for nobody
    // else.
    landing.good_for_arrivals_until = confirmed ? sent_at : base::Instant::min();
    landing.waiters_go_alone = !confirmed && departure_.flight->stale;
  }
  route_->land_response(departure_, response_, {lifetime, now - sent_at, keep}, std::move(landing));
  if (relaying_ || !client().exchange) return;
  client().send(
      response_,
      fmt::format("{}{}{}", forward_reason(), confirmed ? "; fwd-status=304" : "", keep ? "; stored" : ""),
      false);
}

void OriginFetch::on_error(net::TransportError error) {
  slow_timer_.reset();
  FailureRef failure = transport_failure(error);
  // An origin may close the connections of one client only.
  if (!landed_ && error.kind == net::TransportError::broken) failure = restrict_failure(*failure);
  const bool leader_waits = can_still_fail();
  if (!std::exchange(landed_, true)) {
    route_->land_failure(departure_, failure);
  } else if (leader_waits) {
    client().send_failure(*failure, nullptr);
  }
}

}  // namespace stockade::gateway
