#pragma once

#include <expected>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/http.h"
#include "net/destination.h"
#include "net/exchange.h"
#include "net/http_parser.h"
#include "net/loop.h"

namespace stockade::net {

// The client adds Content-Length, and Host (the URL's authority) unless `host` is set.
struct OutgoingRequest {
  std::string method = "GET";
  std::string target = "/";
  std::string host;
  std::string headers;  // Whole lines, each ending in CRLF.
  std::string body;
  std::shared_ptr<Spool> spooled_body;  // In place of `body`.
  // For the response's head, then for each pause in its body.
  base::Duration timeout = 30s;

  // If set, the request uses a connection that no request with another owner will use afterwards.
  std::optional<std::weak_ptr<const void>> connection_owner;
  uint64_t kind = 0;  // Addresses' latencies are compared between requests of one kind.
  std::vector<Destination::ServerRef> failed_servers;  // In earlier attempts.
  Destination::ServerRef only_server;                  // For a health check, whose caller judges the result.
};

struct Response {
  int status = 0;
  base::HeaderBlock headers;
  std::string body;
};

struct TransportError {
  enum Kind {
    unreachable,  // Nothing was sent.
    broken,       // The server may have acted.
    timed_out,    // Likewise.
  };
  Kind kind;
  std::string message;
};

using FetchResult = std::expected<Response, TransportError>;

// A request in progress.
class Transfer {
 public:
  // No further call reaches the sink.
  virtual void cancel() = 0;
  // Stops reading the body, and the clock.
  virtual void pause() = 0;
  virtual void resume() = 0;
  // Replaces the request's timeout, from now.
  virtual void set_timeout(base::Duration timeout) = 0;

 protected:
  ~Transfer() = default;
};

// Takes a response as it arrives. Views are valid during the call. One of the last four calls ends it.
class ResponseSink {
 public:
  virtual ~ResponseSink() = default;

  virtual void on_interim(const ParsedHead& /*head*/) {}
  virtual void on_head(const ParsedHead& head) = 0;
  virtual void on_data(std::string_view piece) = 0;
  // Whether the response has become a standing stream, which is no longer work that the server owes.
  virtual bool is_standing() const { return false; }
  // The timeout has passed. Returns how much longer to wait, if at all.
  virtual base::Duration on_overdue() { return 0s; }

  // Precedes on_end() for a body with no length whose connection did not end in an orderly way.
  virtual void on_possible_truncation() {}
  // Asked when the request can safely be sent again: it was never sent, or its method is safe and another
  // address may succeed. If true, on_resend() follows in place of the response or the error.
  virtual bool should_resend(const TransportError& /*cause*/) { return false; }

  virtual void on_resend(OutgoingRequest&& /*request*/, TransportError cause) { on_error(std::move(cause)); }
  virtual void on_end() = 0;
  virtual void on_error(TransportError error) = 0;
  // 101 Switching Protocols.
  virtual void on_upgrade(const ParsedHead& head, UpgradedSocket&& upgraded);

  // Set when the request is sent, and valid until it ends.
  Transfer* transfer = nullptr;
};

// Gathers a response in memory.
class WholeResponse final : public ResponseSink {
 public:
  using Callback = std::move_only_function<void(FetchResult)>;
  static constexpr size_t max_body = 64 * base::mib;

  explicit WholeResponse(Callback done) : done_(std::move(done)) {}

  void on_head(const ParsedHead& head) override;
  void on_data(std::string_view piece) override;
  void on_end() override { done_(std::move(response_)); }
  void on_error(TransportError error) override { done_(std::unexpected(std::move(error))); }

 private:
  Callback done_;
  Response response_;
};

class ClientPool;

// HTTP/1.1 with keep-alive, opening a connection for each request in progress: callers bound those.
// Made, used and destroyed on one loop. Destruction drops the requests in progress without calling back.
class HttpClient {
 public:
  HttpClient(Loop& loop, std::shared_ptr<Destination> destination);
  ~HttpClient();

  // `done` is never called inside this call.
  void fetch(OutgoingRequest request, WholeResponse::Callback done);

  // Likewise for the sink, which is held until the transfer ends.
  void send(OutgoingRequest&& request, std::shared_ptr<ResponseSink> sink);

  // Whether destroying it would lose nothing but reusable connections.
  bool idle() const;

 private:
  std::unique_ptr<ClientPool> pool_;
};

// For commands and worker threads: one request on a loop of its own.
FetchResult fetch_blocking(std::shared_ptr<Destination> destination, OutgoingRequest request);

}  // namespace stockade::net
