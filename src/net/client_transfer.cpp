#include "net/client_transfer.h"

#include <algorithm>
#include <tuple>

namespace stockade::net {
namespace {

constexpr size_t max_response_head = 128 * base::kib;
constexpr int reads_per_turn = 64;
// With another server to try, a silent one is given up on this soon.
constexpr base::Duration failover_connect_timeout = 2s;
constexpr size_t max_retry_count = 2;
// A server that closed an idle connection as we reused it says so within a round trip. A later close is its
// answer to the request, and sending that again would double the load on a server in trouble.
constexpr base::Duration keep_alive_race_window = 150ms;
// A request that cannot be repeated avoids that race by using only a connection that has barely been idle.
constexpr base::Duration max_idle_for_unrepeatable = 900ms;

bool is_read_only(std::string_view method) {
  return method == "GET" || method == "HEAD" || method == "OPTIONS";
}

bool is_idempotent(std::string_view method) {
  return is_read_only(method) || method == "PUT" || method == "DELETE";
}

bool expects_body(std::string_view method) {
  return method == "POST" || method == "PUT" || method == "PATCH";
}

}  // namespace

ClientTransfer::ClientTransfer(ClientPool& pool, OutgoingRequest&& request,
                               std::shared_ptr<ResponseSink> sink)
    : pool_(pool),
      request_(std::move(request)),
      sink_(std::move(sink)),
      timer_(pool.loop, [this] { on_timer(); }) {}

void ClientTransfer::start(ClientPool::Transfers::iterator place) {
  place_ = place;
  sink_->transfer = this;
  set_timeout(request_.timeout);
  connect();
}

// Never calls the sink, as start() may not.
void ClientTransfer::connect() {
  Loop& loop = pool_.loop;
  Destination& destination = *pool_.destination;
  if (take_private_connection()) return send_request();
  while ((server_ = pick_server())) {
    ++server_->load;
    if (may_reuse_) {
      connection_ = pool_.take(
          server_, is_idempotent(request_.method) ? ClientPool::max_idle_time : max_idle_for_unrepeatable);
    }
    reused_ = connection_.socket != nullptr;
    if (reused_) return send_request();
    auto socket = Socket::connect(loop, server_->address, *this);
    if (socket) {
      connection_ = {std::move(*socket), std::make_unique<HttpParser>()};
      if (server_->tls) connection_.socket->connect_tls(server_->tls, server_->url.host);
      start_connect_timer();
      return send_request();
    }
    record_unreachable(socket.error().message);
    release_server();
  }
  if (!unreachable_.empty() || std::exchange(looked_up_, true)) {
    if (unreachable_.empty()) last_failure_ = destination.lookup_failure();
    return continue_later();
  }
  destination.after_lookup(this, loop, [weak = weak_from_this()] {
    if (const auto self = weak.lock(); self && self->sink_) self->connect();
  });
}

bool ClientTransfer::take_private_connection() {
  if (!request_.connection_owner) return false;
  std::tie(server_, connection_) = pool_.take_private(*request_.connection_owner);
  if (!server_) return false;
  ++server_->load;
  return reused_ = true;
}

Destination::ServerRef ClientTransfer::pick_server() {
  if (request_.only_server) return unreachable_.empty() ? request_.only_server : nullptr;
  return pool_.destination->pick(pool_.loop.now(), unreachable_, request_.failed_servers);
}

void ClientTransfer::start_connect_timer() {
  const Destination& destination = *pool_.destination;
  base::Duration timeout = std::min(destination.get_options().connect_timeout, deadline_ - pool_.loop.now());
  if (unreachable_.size() + 1 < destination.server_count())
    timeout = std::min(timeout, failover_connect_timeout);
  timer_.start(timeout);
}

void ClientTransfer::record_unreachable(std::string_view cause) {
  last_failure_ = fmt::format("cannot connect to {}: {}", server_->address.text(), cause);
  unreachable_.push_back(server_);
  record_result(LoadBalancer::Result::unreachable);
}

void ClientTransfer::record_result(LoadBalancer::Result result) {
  if (request_.only_server) return;
  const base::Instant now = pool_.loop.now();
  const base::Duration latency = result == LoadBalancer::Result::unreachable ? 0s : now - sent_at_;
  pool_.destination->record_observation(server_, {result, latency, request_.kind}, now);
}

void ClientTransfer::send_request() {
  thread_local std::string head;
  head.clear();
  base::append(head, request_.method, ' ', request_.target,
               " HTTP/1.1\r\nHost: ", request_.host.empty() ? server_->url.authority : request_.host, "\r\n",
               request_.headers);
  const uint64_t length = request_.spooled_body ? request_.spooled_body->size() : request_.body.size();
  if (length > 0 || expects_body(request_.method))
    base::append_header(head, "Content-Length", base::Digits(length));
  base::append(head, "\r\n");

  Socket& socket = *connection_.socket;
  socket.set_owner(*this);
  sent_at_ = pool_.loop.now();
  // The outbox is a member, so the body outlives it with no owner of its own.
  outbox_.send_soon(socket, head, request_.body, std::shared_ptr<const void>(std::shared_ptr<void>(), this));
  if (!request_.spooled_body) return;
  outbox_.hurry();
  outbox_.attach(request_.spooled_body);
  if (reused_) continue_later();
}

void ClientTransfer::continue_later() {
  pool_.loop.post([self = shared_from_this()] { self->on_socket_ready(); });
}

void ClientTransfer::on_socket_ready() {
  if (!sink_) return;
  const auto self = shared_from_this();
  if (!connection_.socket) return fail(TransportError::unreachable, last_failure_);
  // A server may answer, and close, before it has taken the whole request: so a failed write still reads.
  outbox_.hurry();
  const bool was_sending = !outbox_.empty();
  const Outbox::Flush flushed = outbox_.flush(*connection_.socket);
  if (was_sending && request_.spooled_body && flushed != Outbox::Flush::blocked)
    set_timeout(request_.timeout);
  is_uploading_ = flushed == Outbox::Flush::blocked || flushed == Outbox::Flush::progressed;
  is_head_deferred_ = false;
  int reads = 0;
  while (sink_ && connection_.socket && !paused_ && !is_head_deferred_) {
    const bool is_inflating = inflater_ && inflater_->has_output();
    if (!is_inflating && (in_body_ ? read_body() : read_head())) continue;
    if (++reads > reads_per_turn) {
      continue_later();
      break;
    }
    if (is_inflating) {
      inflate_body();
    } else if (!fill()) {
      break;
    }
  }
  inbox_.park();
}

// Returns whether there is more input.
bool ClientTransfer::fill() {
  Socket& socket = *connection_.socket;
  const Inbox::Fill filled = inbox_.fill(socket);
  if (filled == Inbox::Fill::grew) {
    heard_back_ = true;
    if (in_body_) deadline_ = pool_.loop.now() + request_.timeout;
    return true;
  }
  if (filled != Inbox::Fill::ended && !socket.failed()) return false;
  // A server that refuses an upload closes with its bytes unread, and so cannot help resetting.
  const bool is_upload_refused =
      (request_.spooled_body || !request_.body.empty()) && connection_.parser->head().status >= 400;
  if (in_body_ && connection_.parser->ends_at_close() && (!socket.failed() || is_upload_refused)) {
    complete(socket.failed() || socket.lacks_closure_alert());
  } else {
    on_connection_lost(socket.failed() ? socket.failure() : "the connection was closed");
  }
  return false;
}

bool ClientTransfer::read_head() {
  if (inbox_.bytes().size() <= searched_) return false;
  HttpParser& parser = *connection_.parser;
  const auto expect = std::string_view(request_.method) == "HEAD" ? HttpParser::Expect::response_to_head
                                                                  : HttpParser::Expect::response;
  const auto size = parser.parse_head(expect, inbox_.bytes(), searched_, max_response_head);
  const ParsedHead& head = parser.head();
  if (!size || (*size > 0 && head.status < 100)) {
    fail(TransportError::broken,
         fmt::format("bad response: {}", size ? "no such status" : size.error().reason));
    return true;
  }
  searched_ = *size == 0 ? inbox_.bytes().size() : 0;
  if (*size == 0) return false;
  // The next step of a handshake needs this connection, which is usable only once the body has been sent.
  is_head_deferred_ = request_.connection_owner && head.status == 401 && head.keep_alive && is_uploading_;
  if (is_head_deferred_) return true;
  inbox_.consume(*size);
  // The sink may cancel, which drops our reference to it.
  const auto sink = sink_;
  if (head.status == 101) {
    record_result(LoadBalancer::Result::succeeded);
    UpgradedSocket upgraded{std::move(connection_.socket), std::string(inbox_.bytes())};
    finish()->on_upgrade(head, std::move(upgraded));
  } else if (head.status < 200) {
    sink->on_interim(head);
  } else {
    on_final_head(head);
  }
  return true;
}

void ClientTransfer::on_final_head(const ParsedHead& head) {
  if (head.status >= 502 && head.status <= 504) {
    record_result(LoadBalancer::Result::failed);
    if (try_resend(
            {TransportError::broken, fmt::format("{} answered {}", server_->address.text(), head.status)}))
      return;
  } else if (head.status < 500 && head.status != 429) {
    record_result(LoadBalancer::Result::succeeded);
  }
  in_body_ = true;
  deadline_ = pool_.loop.now() + request_.timeout;
  if (head.is_compressed) inflater_ = std::make_unique<Inflater>();
  sink_->on_head(head);
}

bool ClientTransfer::read_body() {
  if (connection_.parser->done()) {
    complete();
    return true;
  }
  const auto piece = connection_.parser->parse_body(inbox_.bytes());
  if (!piece) {
    fail(TransportError::broken, fmt::format("bad response: {}", piece.error().reason));
    return true;
  }
  inbox_.consume(piece->consumed);
  if (inflater_) {
    inflater_->set_input(piece->body);
  } else if (!piece->body.empty()) {
    std::shared_ptr(sink_)->on_data(piece->body);
  }
  return piece->consumed > 0;
}

void ClientTransfer::inflate_body() {
  const auto piece = inflater_->read_output();
  if (!piece) return fail(TransportError::broken, "bad response: the compressed transfer coding is corrupt");
  if (!piece->empty()) std::shared_ptr(sink_)->on_data(*piece);
}

void ClientTransfer::on_timer() {
  const auto self = shared_from_this();
  const base::Duration left = deadline_ - pool_.loop.now();
  const bool connecting = connection_.socket && !outbox_.wrote_anything();
  if (left > 0s) {
    timer_.start(left);
    if (connecting) on_connection_lost("timed out");
  } else if (outbox_.wrote_anything()) {
    if (!in_body_) record_result(LoadBalancer::Result::failed);
    if (const base::Duration more = sink_->on_overdue(); more > 0s) return set_timeout(more);
    fail(TransportError::timed_out,
         fmt::format("no answer within {}", base::format_duration(request_.timeout)));
  } else {
    if (connecting) record_result(LoadBalancer::Result::unreachable);
    fail(TransportError::unreachable,
         fmt::format("no connection within {}", base::format_duration(request_.timeout)));
  }
}

void ClientTransfer::on_connection_lost(const std::string& why) {
  const base::Instant now = pool_.loop.now();
  const bool unsent = !outbox_.wrote_anything();
  const bool lost_race =
      reused_ && !heard_back_ && is_idempotent(request_.method) && now - sent_at_ < keep_alive_race_window;
  if (!unsent && !lost_race)
    return fail(TransportError::broken, fmt::format("{}: {}", server_->address.text(), why));
  if (reused_) {
    may_reuse_ = false;
  } else {
    record_unreachable(why);
  }
  release_server();
  connect();
}

void ClientTransfer::release_server() {
  if (server_) --std::exchange(server_, nullptr)->load;
  outbox_.clear();
  connection_.socket.reset();
}

void ClientTransfer::complete(bool may_be_truncated) {
  if (inflater_ && !inflater_->is_complete())
    return fail(TransportError::broken, "bad response: the compressed transfer coding is truncated");
  if (connection_.parser->head().keep_alive && outbox_.empty() && inbox_.bytes().empty()) {
    connection_.socket->expect_silence();
    if (request_.connection_owner) {
      pool_.keep_private(*request_.connection_owner, server_, std::move(connection_));
    } else {
      pool_.keep(server_, std::move(connection_));
    }
  }
  const auto sink = finish();
  if (may_be_truncated) sink->on_possible_truncation();
  sink->on_end();
}

void ClientTransfer::fail(TransportError::Kind kind, std::string message) {
  TransportError error{kind, std::move(message)};
  if (kind == TransportError::broken && !in_body_) record_result(LoadBalancer::Result::failed);
  if (kind == TransportError::timed_out || in_body_ || !try_resend(error))
    finish()->on_error(std::move(error));
}

// Returns whether the sink has taken the request back, which ends this transfer.
bool ClientTransfer::try_resend(const TransportError& cause) {
  if (cause.kind != TransportError::unreachable) {
    if (!is_read_only(request_.method) || request_.connection_owner) return false;
    auto& failed_servers = request_.failed_servers;
    failed_servers.push_back(server_);
    if (failed_servers.size() > max_retry_count || !pool_.destination->has_alternative(failed_servers))
      return false;
  }
  if (!sink_->should_resend(cause)) return false;
  finish()->on_resend(std::move(request_), cause);
  return true;
}

std::shared_ptr<ResponseSink> ClientTransfer::finish() {
  const auto self = shared_from_this();
  timer_.cancel();
  release_server();
  if (looked_up_) pool_.destination->forget(this);
  pool_.transfers.erase(place_);
  sink_->transfer = nullptr;
  return std::move(sink_);
}

void ClientTransfer::cancel() {
  if (sink_) finish();
}

void ClientTransfer::pause() {
  paused_ = true;
  timer_.cancel();
}

void ClientTransfer::resume() {
  if (!std::exchange(paused_, false)) return;
  set_timeout(request_.timeout);
  continue_later();
}

void ClientTransfer::set_timeout(base::Duration timeout) {
  request_.timeout = timeout;
  deadline_ = pool_.loop.now() + timeout;
  timer_.start(timeout);
}

}  // namespace stockade::net
