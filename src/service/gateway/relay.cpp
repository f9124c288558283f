#include "service/gateway/relay.h"

#include "backend/background.h"
#include "base/log.h"
#include "service/gateway/forwarding.h"
#include "service/gateway/route_table.h"

namespace stockade::gateway {

void Relay::on_interim(const net::ParsedHead& head) {
  if (head.status != 100 && client().exchange)
    client().exchange.inform(head.status, header_lines(end_to_end_headers(head.headers)));
}

base::Duration Relay::get_remaining_wait() const {
  return *first_queued_at + route_->backend->get_max_wait() - base::now();
}

bool Relay::should_resend(const net::TransportError& cause) {
  backend::Budget& budget = route_->backend->budget();
  if (cause.kind != net::TransportError::unreachable) return budget.try_retry();
  return get_remaining_wait() > 0s && budget.should_wait_for_recovery();
}

void Relay::on_resend(net::OutgoingRequest&& request, net::TransportError cause) {
  const bool was_unsent = cause.kind == net::TransportError::unreachable;
  connect_error_ = was_unsent ? std::make_unique<net::TransportError>(std::move(cause)) : nullptr;
  const backend::Ticket ticket =
      route_->send(*client().worker, priority, std::move(request), shared_from_this());
  wait_with(ticket);
  // The budget would allow each wait the whole of max_wait.
  if (was_unsent) backend::run_later(get_remaining_wait(), [ticket] { ticket.withdraw(); });
}

void Relay::handle_refusal(backend::Refusal refusal) {
  if (connect_error_) return on_error(std::move(*connect_error_));
  on_refused(refusal);
}

void Relay::relay_head(const net::ParsedHead& head, base::Headers headers, std::string_view cache_status) {
  stage_ = Stage::head_ready;
  status_ = head.status;
  length_ = head.content_length;
  has_date_ = base::find_header(headers, "date").has_value();
  lines_ = header_lines(headers);
  append_cache_status(lines_, cache_status);
  // The origin's own request id, if it sent one, is the one to keep.
  std::string_view ours = client().reply_lines;
  if (base::find_header(headers, "x-request-id") && ours.starts_with("X-Request-Id"))
    base::take_until(ours, '\n');
  lines_ += ours;
  if (!is_event_stream(headers)) {
    if (!length_) flush_head();
    return;
  }

  const GatewaySettings& settings = client().worker->table->settings;
  stream_slot_ = route_->core->open_stream(settings.max_streams);
  if (!stream_slot_) {
    client().send_error(503, "too many streams are open");
    return stop();
  }
  transfer->set_timeout(settings.stream_idle_timeout);
  flush_head();
}

net::Reply Relay::reply(std::string_view body) const {
  return {.status = status_, .headers = lines_, .body = body, .has_date = has_date_};
}

void Relay::flush_head() {
  if (stage_ != Stage::head_ready || !client().exchange) return;
  stage_ = Stage::streaming;
  client().exchange.begin_stream(reply({}), length_);
  if (only_for_client_) serve_only_client();
}

void Relay::serve_only_client() {
  only_for_client_ = true;
  if (!client().exchange) return stop();
  // A client that has only half closed still gets its response; if it is gone, stream() will say so.
  if (stage_ != Stage::streaming || (client().exchange.client_left() && !stream_slot_)) return;
  client().exchange.on_client_left([weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->stop();
  });
}

void Relay::relay_data(std::string_view piece) {
  net::Exchange& exchange = client().exchange;
  if (!exchange) return;
  if (stage_ == Stage::head_ready && length_ == piece.size()) return exchange.respond(reply(piece));
  flush_head();
  // A body with no stated end that outlasts the timeout is a feed of some kind.
  const Worker& worker = *client().worker;
  if (!length_ && !stream_slot_ && only_for_client_ &&
      worker.loop.now() > sent_at + route_->backend->timeout()) {
    stream_slot_ = route_->core->open_stream(worker.table->settings.max_streams);
  }
  if (exchange.stream(piece) || !only_for_client_) return;
  if (exchange.is_closed()) return stop();
  transfer->pause();
  exchange.on_drained([weak = weak_from_this()] {
    if (const auto self = weak.lock(); self && self->transfer != nullptr) self->transfer->resume();
  });
}

void Relay::relay_end() {
  if (!client().exchange) return;
  flush_head();
  client().exchange.end_stream();
}

bool Relay::can_still_fail() {
  if (stage_ == Stage::streaming) client().exchange = {};
  return static_cast<bool>(client().exchange);
}

void Relay::stop() {
  if (transfer != nullptr) std::exchange(transfer, nullptr)->cancel();
}

FailureRef Relay::transport_failure(const net::TransportError& error) const {
  // At most one line a second from each loop, however large the herd.
  thread_local base::Instant quiet_until;
  if (const base::Instant now = base::now(); now >= quiet_until) {
    quiet_until = now + 1s;
    base::log(base::LogLevel::warning, "backend {}: {}", route_->backend->name(), error.message);
  }
  if (error.kind == net::TransportError::timed_out)
    return Failure::make(504, "the backend did not answer in time");
  return Failure::make(502, error.kind == net::TransportError::unreachable
                                ? "the backend cannot be reached"
                                : "the backend's answer was broken");
}

}  // namespace stockade::gateway
