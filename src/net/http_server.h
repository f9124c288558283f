#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/metrics.h"
#include "net/address.h"
#include "net/exchange.h"
#include "net/loop.h"
#include "net/tls.h"

namespace stockade::net {

struct Answered {
  int status;
  std::string_view headers;
  uint64_t body_bytes;
  base::Duration elapsed;  // Since the request's head arrived.
};

// Called on every loop at once.
class Handler {
 public:
  virtual ~Handler() = default;

  // The request has arrived whole.
  virtual void handle(Exchange exchange) = 0;

  // Called first for a request with a body, so that it can be turned away before that is read.
  // Either answer `exchange`, or return the largest body to take. The default is 8 MiB.
  virtual uint64_t admit_body(Exchange& exchange);

  // Words a refusal of the server's own (400, 408, 413, 431...). The default is a JSON error.
  virtual void refuse(Exchange exchange, int status, std::string_view reason);

  // Called as each answer ends, for an access log.
  virtual void on_answered(const Request& /*request*/, const Answered& /*answered*/) {}
};

struct ListenerSettings {
  Address address;
  std::optional<TlsIdentity> tls;
  size_t max_connections = 100'000;
  size_t max_header_bytes = 64 * base::kib;
  // For all requests that are not answered yet, whether or not their clients are still connected.
  size_t max_waiting_bytes = 256 * base::mib;
  // For a whole request head, and for each pause while a client sends its body or takes ours.
  base::Duration client_timeout = 30s;
  base::Duration idle_timeout = 75s;

  bool operator==(const ListenerSettings&) const = default;
};

class Listener;

// An HTTP/1.1 listener whose connections are spread over `loops`. Call it from outside the loops.
// The loops and the handler outlive it.
class HttpServer {
 public:
  // `name` ("gateway", "sqs") labels its metrics.
  static base::Result<std::unique_ptr<HttpServer>> listen(std::string name, const ListenerSettings& settings,
                                                          SomeLoops loops, Handler& handler);
  // Closes every connection. Exchanges still held elsewhere stay valid, and their answers go nowhere.
  ~HttpServer();

  // With the real port, if port 0 was asked for.
  Address address() const;

  // Reads the certificate and key again, for new connections.
  base::Result<> reload_certificate();

  // Stops accepting, closes idle connections, and closes the others as they are answered.
  void begin_shutdown();
  size_t connection_count() const;

  void report(base::Report& report) const;

 private:
  explicit HttpServer(std::shared_ptr<Listener> listener);

  std::shared_ptr<Listener> listener_;
};

}  // namespace stockade::net
