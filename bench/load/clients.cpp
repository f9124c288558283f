#include "load/clients.h"

#include <openssl/ssl.h>
#include <sys/socket.h>

namespace stockade::bench {

Clients::Clients(const Options& options)
    : port_(options.number<uint16_t>("port")),
      connections_(options.number("connections", 64)),
      buffer_(256 * base::kib) {
  if (options.number("tls") != 0) {
    tls_context_ = SSL_CTX_new(TLS_client_method());
    // Every server must then do the same work. A session ticket must not leave a read waiting for data.
    SSL_CTX_set_min_proto_version(tls_context_, TLS1_3_VERSION);
    SSL_CTX_set_ciphersuites(tls_context_, "TLS_AES_128_GCM_SHA256");
    SSL_CTX_clear_mode(tls_context_, SSL_MODE_AUTO_RETRY);
  }
  for (size_t client = 0; client < size(); ++client) reconnect(client);
}

void Clients::reconnect(size_t client) {
  Connection& connection = connections_[client];
  if (connection.socket >= 0) hang_up(connection.socket);
  connection.socket = connect_to(port_);
  poller_.add(connection.socket, client);
  if (tls_context_ == nullptr) return;
  SSL_free(connection.tls);
  connection.tls = SSL_new(tls_context_);
  SSL_set_fd(connection.tls, connection.socket);
  if (SSL_connect(connection.tls) != 1) give_up("the TLS handshake failed");
}

void Clients::send(size_t client, std::string_view bytes) {
  Connection& connection = connections_[client];
  connection.received.clear();
  const bool sent = connection.tls != nullptr
                        ? SSL_write(connection.tls, bytes.data(), static_cast<int>(bytes.size())) > 0
                        : send_all(connection.socket, bytes);
  if (!sent) give_up("the server closed a connection during a request", bytes);
}

bool Clients::receive(size_t client) {
  Connection& connection = connections_[client];
  ssize_t count = 0;
  if (connection.tls != nullptr) {
    count = SSL_read(connection.tls, buffer_.data(), static_cast<int>(buffer_.size()));
    if (SSL_get_error(connection.tls, static_cast<int>(count)) == SSL_ERROR_WANT_READ) return false;
  } else {
    count = ::recv(connection.socket, buffer_.data(), buffer_.size(), 0);
  }
  if (count <= 0) give_up("the server closed a connection after sending", connection.received);
  connection.received.append(buffer_.data(), count);
  return true;
}

void Clients::watch_for_silence(bool silent) {
  if (!silent) {
    silent_since_ = {};
  } else if (silent_since_ == base::Instant{}) {
    silent_since_ = base::now();
  } else if (base::now() - silent_since_ > 60s) {
    give_up("the server has sent nothing for a minute");
  }
}

}  // namespace stockade::bench
