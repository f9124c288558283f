#include "net/server_connection.h"

namespace stockade::net {
namespace {

// Steps that one connection may take before the others on its loop get a turn.
constexpr int steps_per_turn = 256;
constexpr size_t max_skipped_body = 64 * base::kib;
// For each pause in what a refused client is still sending.
constexpr base::Duration linger_time = 2s;
// An end of input this soon after the request is a half-close, and the client is still listening.
constexpr base::Duration half_close_window = 100ms;
// At shutdown, a connection that was just used or opened probably has a request on its way.
constexpr base::Duration shutdown_idle_time = 100ms;

thread_local std::unique_ptr<HttpParser> spare_parser;

}  // namespace

ServerConnection::ServerConnection(std::shared_ptr<Listener> listener, Listener::Shard& shard,
                                   Descriptor client, const Ip& peer, const TlsContext& tls)
    : listener_(std::move(listener)),
      shard_(shard),
      socket_(std::make_unique<Socket>(shard.loop, std::move(client), *this)),
      started_at_(loop().now()) {
  if (tls) socket_->accept_tls(tls);
  request_.peer = peer;
  request_.secure = tls != nullptr;
  allow(listener_->settings.client_timeout);
}

void ServerConnection::on_socket_ready() { advance(); }

void ServerConnection::advance() {
  advancing_ = true;
  int steps = 0;
  while (socket_ && step()) {
    if (++steps < steps_per_turn) continue;
    advance_later();
    break;
  }
  if (!socket_) inbox_.clear();
  inbox_.park();
  set_waiting_bytes(count_waiting_bytes());
  advancing_ = false;
}

void ServerConnection::advance_later() {
  loop().post([self = shared_from_this()] { self->advance(); });
}

// Returns whether another step could get further.
bool ServerConnection::step() {
  switch (state_) {
    case State::reading_head:
      // A client that pipelines gets no further answer until it has taken the last.
      if (!inbox_.bytes().empty()) outbox_.hurry();
      return flush() && (read_head() || fill());
    case State::reading_body:
    case State::skipping_body:
      return flush() && (read_body() || fill());
    case State::answering:
    case State::streaming:
      return await_answer();
    case State::flushing:
      if (!flush()) return false;
      start_next_request();
      return true;
    case State::lingering:
      inbox_.clear();
      deadline_ = std::min(loop().now() + linger_time, completed_at_ + listener_->settings.client_timeout);
      return fill();
    case State::closed:
      return false;
  }
  return false;
}

bool ServerConnection::fill() {
  const Inbox::Fill filled = inbox_.fill(*socket_);
  if (filled == Inbox::Fill::ended) {
    outbox_.hurry();
    if (outbox_.empty()) close();
  }
  return filled == Inbox::Fill::grew;
}

bool ServerConnection::read_head() {
  while (searched_ <= 1 && inbox_.bytes().starts_with("\r\n")) {
    inbox_.consume(2);
    searched_ = 0;
  }
  const std::string_view input = inbox_.bytes();
  if (input.size() <= std::max<size_t>(searched_, 1)) return false;
  if (searched_ == 0) {
    started_at_ = loop().now();
    allow(listener_->settings.client_timeout);
  }
  if (!parser_) parser_ = spare_parser ? std::move(spare_parser) : std::make_unique<HttpParser>();
  const auto size = parser_->parse_head(HttpParser::Expect::request, input, searched_,
                                        listener_->settings.max_header_bytes);
  if (!size) {
    refuse(size.error().status, size.error().reason);
    return true;
  }
  searched_ = *size == 0 ? input.size() : 0;
  if (*size == 0) return !admit_waiting_request(input.size());

  inbox_.consume(*size);
  const ParsedHead& head = parser_->head();
  request_.method = head.method;
  request_.target = head.target;
  request_.headers = head.headers;
  request_.http11 = head.http11;
  request_.has_body = !parser_->done();
  keep_alive_ = head.keep_alive;
  if (request_.has_body) return begin_body();
  if (admit_waiting_request(*size)) dispatch();
  return true;
}

bool ServerConnection::begin_body() {
  const ParsedHead& head = parser_->head();
  const bool awaits_continue = head.expects && head.http11;
  body_unread_ = true;
  can_skip_body_ = !awaits_continue && head.content_length.value_or(UINT64_MAX) <= max_skipped_body;
  if (awaits_continue && !base::iequals(*request_.header("expect"), "100-continue")) {
    refuse(417, "the only expectation understood is 100-continue");
    return true;
  }
  state_ = State::answering;
  Exchange exchange(shared_from_this());
  body_limit_ = listener_->handler.admit_body(exchange);
  if (!exchange) return true;
  exchange.connection_.reset();

  if (head.content_length > body_limit_) {
    refuse(413, fmt::format("the body is larger than {}", base::format_bytes(body_limit_)));
    return true;
  }
  const bool has_whole_body = head.content_length && *head.content_length <= inbox_.bytes().size();
  const uint64_t body_bytes =
      is_spooled_body_exempt_ && !has_whole_body ? 0 : head.content_length.value_or(0);
  if (!admit_waiting_request(head.bytes.size() + body_bytes)) return true;
  if (has_whole_body) {
    request_.body = inbox_.bytes().substr(0, *head.content_length);
    inbox_.consume(request_.body.size());
    dispatch();
  } else {
    pin_request();
    request_.spooled_body = std::make_shared<Spool>(Spool::Use::upload);
    if (awaits_continue) inform(100, {});
    state_ = State::reading_body;
  }
  return true;
}

bool ServerConnection::read_body() {
  const auto piece = parser_->parse_body(inbox_.bytes());
  if (!piece) {
    refuse(piece.error().status, piece.error().reason);
    return true;
  }
  if (piece->consumed == 0) return false;
  inbox_.consume(piece->consumed);
  allow(listener_->settings.client_timeout);
  if (state_ == State::skipping_body) {
    body_unread_ = !parser_->done();
    if (!body_unread_) start_next_request();
    return true;
  }
  Spool& spool = *request_.spooled_body;
  if (spool.size() + piece->body.size() > body_limit_) {
    refuse(413, fmt::format("the body is larger than {}", base::format_bytes(body_limit_)));
    return true;
  }
  const auto body = spool.append(piece->body).and_then([&] {
    return parser_->done() ? spool.contents() : std::string_view();
  });
  if (!body) {
    refuse(503, body.error().message);
  } else if (parser_->done()) {
    request_.body = *body;
    if (admit_waiting_request(pinned_.get_size() + (is_spooled_body_exempt_ ? 0 : body->size()))) dispatch();
  }
  return true;
}

void ServerConnection::dispatch() {
  body_unread_ = false;
  state_ = State::answering;
  completed_at_ = loop().now();
  if (inbox_.bytes().empty()) socket_->expect_silence();
  listener_->handler.handle(Exchange(shared_from_this()));
  if (state_ == State::answering || state_ == State::streaming) pin_request();
  spare_parser = std::move(parser_);
}

void ServerConnection::refuse(int status, std::string_view reason) {
  if (status != 408 && status != 503) ++listener_->malformed;
  keep_alive_ = false;
  body_unread_ = true;
  state_ = State::answering;
  listener_->handler.refuse(Exchange(shared_from_this()), status, reason);
}

void ServerConnection::pin_request() {
  if (pinned_.empty()) pinned_.pin(request_, parser_->head().bytes);
}

// Returns false once it has answered 503.
bool ServerConnection::admit_waiting_request(uint64_t request_bytes) {
  const bool is_read = !request_.has_body && (request_.method == "GET" || request_.method == "HEAD");
  if (listener_->has_waiting_capacity(request_bytes, waiting_bytes_, is_read)) return true;
  ++listener_->waiting_overflows;
  refuse(503, fmt::format("waiting requests have reached max_waiting_size ({})",
                          base::format_bytes(listener_->settings.max_waiting_bytes)));
  return false;
}

// The spool's own limits cover a body until all of it has arrived.
uint64_t ServerConnection::count_waiting_bytes() const {
  const bool counts_body = request_.spooled_body && !is_spooled_body_exempt_;
  return inbox_.bytes().size() + pinned_.get_size() + (counts_body ? request_.body.size() : 0);
}

// A request that is answered at once, as a cache hit is, never writes to the shared counter.
void ServerConnection::set_waiting_bytes(uint64_t bytes) {
  if (bytes != waiting_bytes_) listener_->waiting_bytes += bytes - std::exchange(waiting_bytes_, bytes);
}

void ServerConnection::set_aside() {
  pin_request();
  pinned_.drop_header_list(request_);
}

bool ServerConnection::await_answer() {
  if (flush() && on_drained_) std::exchange(on_drained_, nullptr)();
  // Reading on is how a hang-up is seen. Pipelined requests wait in the inbox, up to a bound.
  if (!socket_ || client_left_ || inbox_.bytes().size() >= listener_->settings.max_header_bytes) return false;
  const Inbox::Fill filled = inbox_.fill(*socket_);
  // A client must repeat the pipelined requests that a closed connection left unanswered (RFC 9112 9.3.2).
  if (filled == Inbox::Fill::grew && !listener_->has_waiting_capacity(inbox_.bytes().size(), 0, true)) {
    inbox_.clear();
    keep_alive_ = false;
  }
  if (filled != Inbox::Fill::ended) return filled == Inbox::Fill::grew;
  if (socket_->failed() || loop().now() - completed_at_ > half_close_window) {
    close();
  } else {
    note_client_left();
  }
  return true;
}

// Returns whether everything has been sent.
bool ServerConnection::flush() {
  const Outbox::Flush flushed = outbox_.flush(*socket_);
  if (flushed == Outbox::Flush::failed) close();
  if (flushed == Outbox::Flush::progressed) allow(listener_->settings.client_timeout);
  return flushed == Outbox::Flush::emptied;
}

void ServerConnection::start_next_request() {
  if (!keep_alive_) {
    if (!body_unread_ && inbox_.bytes().empty()) return close();
    socket_->finish_writing();
    state_ = State::lingering;
    completed_at_ = loop().now();
    allow(linger_time);
  } else if (body_unread_) {
    state_ = State::skipping_body;
    allow(listener_->settings.client_timeout);
  } else {
    state_ = State::reading_head;
    started_at_ = loop().now();
    allow(listener_->settings.idle_timeout);
  }
}

bool ServerConnection::is_overdue(base::Instant now) const {
  // While an answer is awaited, the clock is the handler's.
  if (state_ == State::answering || (state_ == State::streaming && outbox_.empty())) return false;
  const bool idle = state_ == State::reading_head && searched_ == 0 && outbox_.empty();
  return now >= deadline_ || (idle && listener_->shutting_down && now - started_at_ > shutdown_idle_time);
}

void ServerConnection::time_out() {
  const bool mid_request = state_ == State::reading_body || (state_ == State::reading_head && searched_ > 0);
  if (mid_request || !outbox_.empty()) ++listener_->timed_out;
  if (mid_request) {
    refuse(408, "the request did not arrive within client_timeout");
  } else {
    close();
  }
}

void ServerConnection::on_client_left(Task task) {
  on_client_left_ = std::move(task);
  if (client_left_) note_client_left();
}

// The callback is posted, so that it never runs inside a call from the code that set it.
void ServerConnection::note_client_left() {
  client_left_ = true;
  if (!on_client_left_) return;
  loop().post([self = shared_from_this()] {
    if (self->on_client_left_) std::exchange(self->on_client_left_, nullptr)();
  });
}

void ServerConnection::forget_callbacks() {
  std::exchange(on_client_left_, nullptr);
  std::exchange(on_drained_, nullptr);
}

void ServerConnection::close() {
  if (state_ == State::closed) return;
  state_ = State::closed;
  outbox_.clear();
  socket_.reset();
  note_client_left();
  --shard_.count;
  // Callers up the stack still use this object.
  auto self = shared_from_this();
  shard_.connections.erase(self);
  loop().post([self = std::move(self)] {
    if (self->on_drained_) std::exchange(self->on_drained_, nullptr)();
  });
}

UpgradedSocket ServerConnection::take_socket() {
  UpgradedSocket upgraded{std::move(socket_), std::string(inbox_.bytes())};
  status_ = 101;
  finish_answer({});
  close();
  return upgraded;
}

}  // namespace stockade::net
