#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/http.h"
#include "net/address.h"
#include "net/loop.h"

namespace stockade::net {

class ServerConnection;
class Socket;
class Spool;

struct Request : base::RequestHead {
  std::string_view body;
  // Holds `body` when it arrived in pieces. A large one is a mapped file: forward it through the spool, which
  // touches no page.
  std::shared_ptr<Spool> spooled_body;
  Ip peer;
  bool has_body = false;
  bool http11 = true;
  bool secure = false;
};

// The server adds the status line, Content-Length, Connection and, unless `has_date`, Date.
struct Reply {
  int status = 200;
  std::string_view headers;  // Whole lines, each ending in CRLF.
  std::string_view body;     // Left out for HEAD.
  // Keeps `body` alive for a slow client. Without it, what the socket does not take at once is copied.
  std::shared_ptr<const void> body_owner;
  bool has_date = false;
  size_t body_owner_bytes = 0;  // What `body_owner` keeps alive, if `body` is only a part of that.
};

// A connection that no longer speaks HTTP.
struct UpgradedSocket {
  std::shared_ptr<Socket> socket;  // Null if the peer has gone.
  std::string unread;
};

inline constexpr std::string_view json_content_type = "Content-Type: application/json\r\n";

// One request and the duty to answer it, once. It may be moved to any thread, but is used only on loop().
// Dropping it unanswered, on any thread, answers 500.
class Exchange {
 public:
  Exchange() = default;
  Exchange(Exchange&& other) noexcept = default;
  Exchange& operator=(Exchange&& other) noexcept;
  ~Exchange();

  // Whether an answer is still owed.
  explicit operator bool() const { return connection_ != nullptr; }

  // From any thread.
  Loop& loop() const;

  // Valid until the answer. Its bytes move when Handler::handle returns: keep no view of them past that call,
  // but ask again.
  const Request& request() const;
  // For one of a crowd that waits: takes less memory until request() is next called. Views of it end here.
  void set_aside();
  // Spares a request that was set aside the listing of its headers: it may seem to have none from now on.
  void forget_headers();

  // The client has stopped sending. One that did so right behind its request may have only half closed, so
  // the connection stays open for the answer.
  bool client_left() const;
  bool is_closed() const;
  // Calls back if the client hangs up before the answer. The exchange may then be dropped.
  void on_client_left(Task task);

  // Keeps something of the handler's from admit_body() to handle(), and returns what was kept before.
  std::shared_ptr<void> attach(std::shared_ptr<void> attachment);

  // For admit_body(): a spooled body will only be forwarded, so it does not count towards max_waiting_bytes.
  void exempt_spooled_body();

  // Marks the client's connection, for the rest of its life, as one whose upstream connections are private.
  void make_connection_private();
  bool is_connection_private() const;
  // For OutgoingRequest::connection_owner.
  std::weak_ptr<const void> get_connection_owner() const;

  void respond(const Reply& reply);
  // {"error": message}
  void respond_error(int status, std::string_view message, std::string_view headers = {});

  // A 1xx response ahead of the answer.
  void inform(int status, std::string_view headers);

  // An answer in pieces, of which `reply.body` is the first. Pieces that the client is slow to take wait in a
  // spool. When stream() returns false, either is_closed() or the spool is full: then send no more until
  // on_drained calls back, which it also does if the connection closes.
  // Dropping the exchange before end_stream() cuts the connection, so that the client sees the loss.
  void begin_stream(const Reply& reply, std::optional<uint64_t> length);
  bool stream(std::string_view piece);
  void on_drained(Task task);
  void end_stream();

  // Gives up the connection unanswered, for a protocol upgrade.
  UpgradedSocket take_socket();

 private:
  friend class ServerConnection;
  explicit Exchange(std::shared_ptr<ServerConnection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<ServerConnection> connection_;
};

}  // namespace stockade::net
