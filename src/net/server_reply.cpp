#include <array>

#include "base/http_date.h"
#include "net/server_connection.h"

namespace stockade::net {
namespace {

std::string_view status_line(int status) {
  static const auto lines = [] {
    std::array<std::string, 1000> all;
    for (int code = 100; code < 1000; ++code)
      all[code] = fmt::format("HTTP/1.1 {} {}\r\n", code, reason_phrase(code));
    return all;
  }();
  return lines.at(status);
}

std::string_view date_line(base::WallTime now) {
  thread_local std::chrono::sys_seconds formatted_at;
  thread_local std::string line;
  if (const auto second = std::chrono::floor<std::chrono::seconds>(now); second != formatted_at) {
    formatted_at = second;
    line.clear();
    base::append_header(line, "Date", base::format_http_date(now));
  }
  return line;
}

}  // namespace

// Returns the thread's scratch buffer, holding the head.
std::string& ServerConnection::start_head(const Reply& reply, std::optional<uint64_t> length) {
  thread_local std::string head;
  status_ = reply.status;
  const bool has_no_length = reply.status == 204 || reply.status == 304;
  if (has_no_length || request_.method == "HEAD") {
    framing_ = Framing::no_body;
  } else {
    framing_ = length ? Framing::length : request_.http11 ? Framing::chunks : Framing::until_close;
  }
  keep_alive_ = keep_alive_ && framing_ != Framing::until_close && (!body_unread_ || can_skip_body_) &&
                !listener_->shutting_down;

  head.clear();
  base::append(head, status_line(reply.status), reply.headers,
               reply.has_date ? std::string_view() : date_line(loop().wall_now()));
  if (length && !has_no_length) base::append_header(head, "Content-Length", base::Digits(*length));
  if (framing_ == Framing::chunks) head += "Transfer-Encoding: chunked\r\n";
  if (!keep_alive_) head += "Connection: close\r\n";
  if (keep_alive_ && !request_.http11) head += "Connection: keep-alive\r\n";
  base::append(head, "\r\n");
  return head;
}

void ServerConnection::respond(const Reply& reply) {
  const std::string& head = start_head(reply, reply.body.size());
  const std::string_view body = framing_ == Framing::no_body ? std::string_view() : reply.body;
  body_bytes_sent_ = body.size();
  if (socket_) outbox_.send_soon(*socket_, head, body, reply.body_owner, reply.body_owner_bytes);
  if (!keep_alive_) outbox_.hurry();
  finish_answer(reply.headers);
}

void ServerConnection::inform(int status, std::string_view headers) {
  // A client that takes nothing gets no more of these.
  if (!socket_ || !request_.http11 || !outbox_.empty()) return;
  std::string head;
  base::append(head, status_line(status), headers, "\r\n");
  outbox_.send(*socket_, head);
}

void ServerConnection::begin_stream(const Reply& reply, std::optional<uint64_t> length) {
  const std::string& head = start_head(reply, length);
  if (!socket_) return;
  state_ = State::streaming;
  streamed_headers_ = std::make_unique<std::string>(reply.headers);
  outbox_.send(*socket_, head);
  stream(reply.body);
}

bool ServerConnection::stream(std::string_view piece) {
  if (!socket_) return false;
  if (piece.empty() || framing_ == Framing::no_body) return true;
  if (outbox_.empty()) allow(listener_->settings.client_timeout);
  body_bytes_sent_ += piece.size();
  if (framing_ != Framing::chunks) return outbox_.send_piece(*socket_, piece);
  return outbox_.send_piece(*socket_, fmt::format("{:x}\r\n{}\r\n", piece.size(), piece));
}

void ServerConnection::end_stream() {
  if (socket_ && framing_ == Framing::chunks) outbox_.send(*socket_, "0\r\n\r\n");
  const auto headers = std::move(streamed_headers_);
  finish_answer(headers ? *headers : std::string_view());
}

void ServerConnection::abandon() {
  if (state_ == State::answering)
    return Exchange(shared_from_this()).respond_error(500, "the request was dropped");
  // What was sent still reaches the client, and the missing end tells it that there was more.
  keep_alive_ = false;
  if (status_ == 0) status_ = 499;
  if (socket_ && framing_ == Framing::until_close) {
    socket_->abort();
    close();
  }
  finish_answer({});
}

void ServerConnection::finish_answer(std::string_view headers) {
  if (!listener_->handler_gone) {
    listener_->handler.on_answered(request(),
                                   {status_, headers, body_bytes_sent_, loop().now() - started_at_});
  }
  forget_callbacks();
  attachment.reset();
  request_ = {.peer = request_.peer, .secure = request_.secure};
  pinned_ = {};
  headers_forgotten_ = is_spooled_body_exempt_ = false;
  if (!advancing_) set_waiting_bytes(count_waiting_bytes());
  body_bytes_sent_ = 0;
  status_ = 0;
  if (!socket_) return;

  state_ = State::flushing;
  allow(listener_->settings.client_timeout);
  if (advancing_) return;
  // Reading here could overwrite the lent buffer under the caller, which may be another connection.
  if (flush()) start_next_request();
  if (socket_ && (socket_->may_read() || !inbox_.bytes().empty())) advance_later();
}

}  // namespace stockade::net
