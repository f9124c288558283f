#include "common/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "common/options.h"

namespace stockade::bench {
namespace {

int checked(int result, std::string_view call) {
  if (result < 0) give_up(call, base::describe_errno(errno));
  return result;
}

// Accepted sockets inherit the options.
int open_socket(uint16_t port, int (*attach)(int, const sockaddr*, socklen_t), std::string_view call) {
  const int socket = checked(::socket(AF_INET, SOCK_STREAM, 0), "socket");
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  checked(attach(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address), call);
  return socket;
}

}  // namespace

int listen_on(uint16_t port) {
  const int socket = open_socket(port, ::bind, "bind");
  checked(::listen(socket, SOMAXCONN), "listen");
  return socket;
}

int connect_to(uint16_t port) { return open_socket(port, ::connect, "connect"); }

void hang_up(int socket) {
  const linger at_once{1, 0};
  ::setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  ::close(socket);
}

bool send_all(int socket, std::string_view bytes) {
  return ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

Poller::Poller() : descriptor_(checked(::epoll_create1(0), "epoll_create1")) {}

void Poller::add(int socket, uint64_t tag) {
  epoll_event interest{EPOLLIN, {.u64 = tag}};
  checked(::epoll_ctl(descriptor_, EPOLL_CTL_ADD, socket, &interest), "epoll_ctl");
}

std::span<const epoll_event> Poller::wait(int milliseconds) {
  const int count = ::epoll_wait(descriptor_, events_.data(), static_cast<int>(events_.size()), milliseconds);
  return {events_.data(), static_cast<size_t>(std::max(count, 0))};
}

}  // namespace stockade::bench
