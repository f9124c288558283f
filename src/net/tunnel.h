#pragma once

#include <array>

#include "net/exchange.h"
#include "net/inbox.h"
#include "net/outbox.h"

namespace stockade::net {

// Copies bytes both ways between two upgraded connections, reading from each only as fast as the other takes.
class Tunnel final : public Socket::Owner {
 public:
  // `greeting` goes to the client first. `on_closed` is called once, and destroys the tunnel.
  Tunnel(Loop& loop, UpgradedSocket client, UpgradedSocket server, std::string_view greeting,
         base::Duration idle_timeout, Task on_closed);

 private:
  struct Side {
    std::shared_ptr<Socket> socket;
    Outbox outbox;
    bool input_ended = false;
  };

  void on_socket_ready() override;
  // Returns false if the tunnel is broken.
  bool copy(Side& from, Side& to);
  void on_timer();

  Loop& loop_;
  std::array<Side, 2> sides_;
  base::Duration idle_timeout_;
  base::Instant active_at_;
  Timer timer_;
  Task on_closed_;
};

}  // namespace stockade::net
