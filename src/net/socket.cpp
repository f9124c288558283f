#include "net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/sendfile.h>

#include <array>
#include <cerrno>
#include <utility>

namespace stockade::net {

Socket::Socket(Loop& loop, Descriptor descriptor, Owner& owner)
    : descriptor_(std::move(descriptor)),
      watcher_(loop, descriptor_.get(), [this](unsigned events) { on_ready(events); }),
      owner_(&owner) {
  watcher_.watch(Watcher::readable | Watcher::writable | Watcher::peer_closed | Watcher::edge_triggered);
}

Socket::~Socket() {
  if (tls_ != nullptr && !failed() && SSL_is_init_finished(tls_) == 1) SSL_shutdown(tls_);
  SSL_free(tls_);
}

base::Result<std::unique_ptr<Socket>> Socket::connect(Loop& loop, const Address& address, Owner& owner) {
  sockaddr_storage storage{};
  const socklen_t size = address.to_socket(storage);
  Descriptor descriptor(::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!descriptor || setsockopt(descriptor.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      (::connect(descriptor.get(), reinterpret_cast<sockaddr*>(&storage), size) != 0 &&
       errno != EINPROGRESS)) {
    return base::fail("{}", base::describe_errno(errno));
  }
  auto socket = std::make_unique<Socket>(loop, std::move(descriptor), owner);
  socket->may_write_ = false;
  return socket;
}

void Socket::accept_tls(const TlsContext& context) {
  tls_ = SSL_new(context.get());
  SSL_set_fd(tls_, descriptor_.get());
  SSL_set_accept_state(tls_);
}

void Socket::connect_tls(const TlsContext& context, const std::string& host) {
  tls_ = SSL_new(context.get());
  SSL_set_fd(tls_, descriptor_.get());
  SSL_set_connect_state(tls_);
  SSL_set1_host(tls_, host.c_str());
  if (!Ip::parse(host)) SSL_set_tlsext_host_name(tls_, host.c_str());
}

void Socket::on_ready(unsigned events) {
  read_was_short_ = false;
  peer_closed_ |= (events & Watcher::peer_closed) != 0;
  // A TLS read may be waiting to write, and a write to read.
  may_read_ |= tls_ != nullptr || (events & (Watcher::readable | Watcher::peer_closed)) != 0;
  may_write_ |= tls_ != nullptr || (events & Watcher::writable) != 0;
  owner_->on_socket_ready();
}

std::optional<size_t> Socket::read(std::span<char> buffer) {
  if (!may_read_) return 0;
  if (tls_ != nullptr) {
    if (lacks_closure_alert_) return std::nullopt;
    size_t count = 0;
    ERR_clear_error();
    if (SSL_read_ex(tls_, buffer.data(), buffer.size(), &count) != 1) return after_tls_error(may_read_);
    return count;
  }
  const ssize_t count = ::recv(descriptor_.get(), buffer.data(), buffer.size(), 0);
  if (count < 0) return after_system_error(may_read_);
  if (count == 0) return std::nullopt;
  read_was_short_ = static_cast<size_t>(count) < buffer.size();
  return count;
}

std::optional<size_t> Socket::write(std::string_view first, std::string_view second) {
  if (failed()) return std::nullopt;
  if (!may_write_) return 0;
  if (tls_ != nullptr) return write_tls(first, second);
  std::array parts{iovec{const_cast<char*>(first.begin()), first.size()},
                   iovec{const_cast<char*>(second.begin()), second.size()}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const ssize_t count = second.empty() ? ::send(descriptor_.get(), first.begin(), first.size(), MSG_NOSIGNAL)
                                       : ::sendmsg(descriptor_.get(), &message, MSG_NOSIGNAL);
  if (count < 0) return after_system_error(may_write_);
  if (static_cast<size_t>(count) < first.size() + second.size()) may_write_ = false;
  return count;
}

size_t Socket::write_with_file(std::string_view head, const Descriptor& file, size_t offset, size_t size) {
  const ssize_t of_head =
      head.empty() ? 0 : ::send(descriptor_.get(), head.begin(), head.size(), MSG_NOSIGNAL | MSG_MORE);
  auto position = static_cast<off_t>(offset);
  // Unlike a short send, a short sendfile does not show that the socket is full.
  for (bool more = of_head == std::ssize(head); more && std::cmp_less(position, size);) {
    const ssize_t count = ::sendfile(descriptor_.get(), file.get(), &position, size - position);
    if (count < 0 && errno == EAGAIN) may_write_ = false;
    more = count > 0;
  }
  return std::max<ssize_t>(of_head, 0) + position - offset;
}

std::optional<size_t> Socket::write_tls(std::string_view first, std::string_view second) {
  size_t total = 0;
  for (std::string_view part : {first, second}) {
    while (!part.empty()) {
      size_t count = 0;
      ERR_clear_error();
      if (SSL_write_ex(tls_, part.begin(), part.size(), &count) != 1) {
        return after_tls_error(may_write_) ? std::optional(total) : std::nullopt;
      }
      part.remove_prefix(count);
      total += count;
    }
  }
  return total;
}

std::optional<size_t> Socket::after_system_error(bool& may_continue) {
  if (errno == EAGAIN) {
    may_continue = false;
    return 0;
  }
  error_number_ = errno;
  // What the peer sent before it reset the connection can still be read, though no event has said so yet.
  may_read_ = true;
  return std::nullopt;
}

std::optional<size_t> Socket::after_tls_error(bool& may_continue) {
  switch (SSL_get_error(tls_, 0)) {
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
      may_continue = false;
      return 0;
    case SSL_ERROR_ZERO_RETURN:
      break;
    case SSL_ERROR_SYSCALL:
      if (!failed()) error_number_ = errno != 0 ? errno : ECONNRESET;
      may_read_ = true;
      break;
    default:
      if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
        lacks_closure_alert_ = may_read_ = true;
        break;
      }
      const long verdict = SSL_get_verify_result(tls_);
      const char* reason = verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                                : ERR_reason_error_string(ERR_get_error());
      if (!failed()) tls_failure_ = reason != nullptr ? reason : "protocol error";
  }
  return std::nullopt;
}

void Socket::abort() {
  const linger at_once{.l_onoff = 1};
  setsockopt(descriptor_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  error_number_ = ECONNABORTED;
}

void Socket::finish_writing() {
  if (tls_ != nullptr && !failed()) SSL_shutdown(tls_);
  ::shutdown(descriptor_.get(), SHUT_WR);
}

std::string Socket::failure() const {
  if (tls_failure_ != nullptr) return fmt::format("TLS: {}", tls_failure_);
  return error_number_ != 0 ? base::describe_errno(error_number_) : "";
}

}  // namespace stockade::net
