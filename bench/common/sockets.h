#pragma once

#include <sys/epoll.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

// Blocking sockets on 127.0.0.1, read only when a poller says so. A failure ends the program.
namespace stockade::bench {

int listen_on(uint16_t port);
int connect_to(uint16_t port);
// Leaves no port in TIME_WAIT.
void hang_up(int socket);
// False if the peer has gone.
bool send_all(int socket, std::string_view bytes);

class Poller {
 public:
  Poller();

  void add(int socket, uint64_t tag);
  // Readable sockets, with their tags in `data.u64`. A negative time waits for ever.
  std::span<const epoll_event> wait(int milliseconds);

 private:
  int descriptor_;
  std::array<epoll_event, 256> events_{};
};

}  // namespace stockade::bench
