#pragma once

#include <memory>
#include <optional>

#include "net/exchange.h"
#include "net/http_parser.h"
#include "net/inbox.h"
#include "net/listener.h"
#include "net/outbox.h"
#include "net/pinned_request.h"
#include "net/socket.h"

namespace stockade::net {

// One client's connection: a request, its answer, then the next. It belongs to one loop. Its shard owns it
// while it is open, and an Exchange while an answer is owed.
// server_connection.cpp reads requests, and server_reply.cpp writes answers.
class ServerConnection final : public Socket::Owner, public std::enable_shared_from_this<ServerConnection> {
 public:
  ServerConnection(std::shared_ptr<Listener> listener, Listener::Shard& shard, Descriptor client,
                   const Ip& peer, const TlsContext& tls);
  ~ServerConnection() { set_waiting_bytes(0); }

  // For the listener.
  bool is_overdue(base::Instant now) const;
  void time_out();
  void close();

  // For Exchange, which documents them.
  Loop& loop() const { return shard_.loop; }
  const Request& request() {
    if (!headers_forgotten_) pinned_.restore_header_list(request_);
    return request_;
  }
  void set_aside();
  void forget_headers() { headers_forgotten_ = true; }
  void exempt_spooled_body() { is_spooled_body_exempt_ = true; }
  void make_private() { is_private_ = true; }
  bool is_private() const { return is_private_; }
  bool client_left() const { return client_left_; }
  bool is_closed() const { return state_ == State::closed; }
  void on_client_left(Task task);
  void on_drained(Task task) { on_drained_ = std::move(task); }
  void forget_callbacks();
  void respond(const Reply& reply);
  void inform(int status, std::string_view headers);
  void begin_stream(const Reply& reply, std::optional<uint64_t> length);
  bool stream(std::string_view piece);
  void end_stream();
  UpgradedSocket take_socket();
  void abandon();
  std::shared_ptr<void> attachment;

 private:
  enum class State : uint8_t {
    reading_head,
    reading_body,
    answering,      // An Exchange is out.
    streaming,      // Likewise, and the head has been sent.
    flushing,       // Answered; the client has yet to take it all.
    skipping_body,  // The answer came before the body, which is small enough to read past.
    lingering,      // Discarding input before closing, as a reset would destroy the answer.
    closed,
  };
  enum class Framing : uint8_t { no_body, length, chunks, until_close };

  void on_socket_ready() override;
  void advance();
  void advance_later();
  bool step();
  bool fill();
  bool read_head();
  bool begin_body();
  bool read_body();
  bool await_answer();
  bool flush();
  void dispatch();
  void refuse(int status, std::string_view reason);
  void pin_request();
  bool admit_waiting_request(uint64_t request_bytes);
  uint64_t count_waiting_bytes() const;
  void set_waiting_bytes(uint64_t bytes);
  void start_next_request();
  void note_client_left();
  void allow(base::Duration time) { deadline_ = loop().now() + time; }

  std::string& start_head(const Reply& reply, std::optional<uint64_t> length);
  void finish_answer(std::string_view headers);

  std::shared_ptr<Listener> listener_;
  Listener::Shard& shard_;
  std::unique_ptr<Socket> socket_;
  Inbox inbox_;
  Outbox outbox_;
  std::unique_ptr<HttpParser> parser_;  // Borrowed from the thread while a message is being read.
  size_t searched_ = 0;

  Request request_;
  PinnedRequest pinned_;
  uint64_t waiting_bytes_ = 0;  // This connection's part of the listener's.
  uint64_t body_limit_ = 0;
  uint64_t body_bytes_sent_ = 0;
  std::unique_ptr<std::string> streamed_headers_;
  Task on_client_left_;
  Task on_drained_;

  base::Instant started_at_;
  base::Instant completed_at_;
  base::Instant deadline_;
  int status_ = 0;
  State state_ = State::reading_head;
  Framing framing_ = Framing::length;
  bool keep_alive_ = true;
  bool body_unread_ = false;
  bool can_skip_body_ = false;
  bool client_left_ = false;
  bool headers_forgotten_ = false;
  bool advancing_ = false;
  bool is_spooled_body_exempt_ = false;
  bool is_private_ = false;
};

}  // namespace stockade::net
