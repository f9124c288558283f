#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "common/options.h"
#include "common/sockets.h"

struct ssl_st;
struct ssl_ctx_st;

namespace stockade::bench {

// Numbered connections to one server, from the options `port`, `connections` and `tls`. Each has at most
// one call outstanding. They last until the program ends.
class Clients {
 public:
  explicit Clients(const Options& options);

  size_t size() const { return connections_.size(); }
  void reconnect(size_t client);
  void send(size_t client, std::string_view bytes);

  // Calls `on_bytes(client, all that has come since its last send)` for each client that has more.
  void poll(int milliseconds, auto on_bytes) {
    const auto events = poller_.wait(milliseconds);
    watch_for_silence(events.empty());
    for (const epoll_event& event : events) {
      const size_t client = event.data.u64;
      if (receive(client)) on_bytes(client, std::string_view(connections_[client].received));
    }
  }

 private:
  struct Connection {
    int socket = -1;
    ssl_st* tls = nullptr;
    std::string received;
  };

  bool receive(size_t client);
  void watch_for_silence(bool silent);

  const uint16_t port_;
  ssl_ctx_st* tls_context_ = nullptr;
  Poller poller_;
  std::vector<Connection> connections_;
  std::vector<char> buffer_;
  base::Instant silent_since_;
};

}  // namespace stockade::bench
