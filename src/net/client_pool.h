#pragma once

#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "net/destination.h"
#include "net/http_parser.h"
#include "net/socket.h"

namespace stockade::net {

class ClientTransfer;

struct ClientConnection {
  std::unique_ptr<Socket> socket;
  std::unique_ptr<HttpParser> parser;
};

// One loop's idle connections to a destination, and its transfers in progress.
class ClientPool final : public Socket::Owner {
 public:
  using Transfers = std::list<std::shared_ptr<ClientTransfer>>;

  // Under the 5 s after which Node and Apache close an idle connection, so that we nearly always close first.
  static constexpr base::Duration max_idle_time = 4s;

  ClientPool(Loop& loop, std::shared_ptr<Destination> destination);
  ~ClientPool();

  // The connection to `server` that was used last, if that was within `max_idle`; otherwise an empty one.
  ClientConnection take(const Destination::ServerRef& server, base::Duration max_idle);
  void keep(Destination::ServerRef server, ClientConnection connection);

  // A private connection serves only `owner`, and stays open while that lives. At max_private_connections the
  // least recently used is closed. The server is null if `owner` has no idle connection.
  std::pair<Destination::ServerRef, ClientConnection> take_private(const std::weak_ptr<const void>& owner);
  void keep_private(std::weak_ptr<const void> owner, Destination::ServerRef server,
                    ClientConnection connection);
  bool has_private_connections() const { return !private_.empty(); }

  Loop& loop;
  const std::shared_ptr<Destination> destination;
  Transfers transfers;

 private:
  struct Idle {
    Destination::ServerRef server;
    ClientConnection connection;
    base::Instant since;
    std::weak_ptr<const void> owner;  // Of a private one.
  };

  void add_idle(std::vector<Idle>& list, Idle idle);
  void on_socket_ready() override;
  void close_expired();

  std::vector<Idle> idle_;  // Oldest first, as is the next.
  std::vector<Idle> private_;
  Timer expiry_timer_;
};

}  // namespace stockade::net
