#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "net/address.h"
#include "net/descriptor.h"
#include "net/loop.h"
#include "net/tls.h"

struct ssl_st;

namespace stockade::net {

// A non-blocking TCP connection, plain or under TLS. It is registered with its loop once, edge-triggered, and
// remembers what the kernel last said: a request and its reply cost one read and one write.
class Socket {
 public:
  class Owner {
   public:
    // Something changed: try reading and writing again. The owner may destroy the socket here.
    virtual void on_socket_ready() = 0;

   protected:
    ~Owner() = default;
  };

  Socket(Loop& loop, Descriptor descriptor, Owner& owner);
  ~Socket();

  // Reads and writes wait for the connection, and fail if it does.
  static base::Result<std::unique_ptr<Socket>> connect(Loop& loop, const Address& address, Owner& owner);

  // The handshake happens inside the first reads and writes.
  void accept_tls(const TlsContext& context);
  void connect_tls(const TlsContext& context, const std::string& host);

  void set_owner(Owner& owner) { owner_ = &owner; }

  // The count of bytes moved, or 0 until the next on_socket_ready(). Nothing once that direction has ended.
  std::optional<size_t> read(std::span<char> buffer);
  std::optional<size_t> write(std::string_view first, std::string_view second = {});

  // Writes `head` and then `file` from `offset` up to its `size`, and returns the count. It notes no failure,
  // so follow a short count with a write() of the rest.
  size_t write_with_file(std::string_view head, const Descriptor& file, size_t offset, size_t size);
  bool may_write_files() const { return tls_ == nullptr && may_write_ && !failed(); }

  // Whether a read could find something.
  bool may_read() const { return may_read_; }

  // A whole message has been read. If the last read seemed to empty the socket, this spares the read that
  // would prove it. A reset that came with those bytes then shows only on the next write, so never call it
  // while waiting for more.
  void expect_silence() { may_read_ &= !read_was_short_ || peer_closed_; }

  // Closing will reset the connection, so that the peer cannot take what it has for the whole.
  void abort();

  // Tells the peer that nothing more will be sent.
  void finish_writing();

  // What went wrong; empty after an orderly close.
  std::string failure() const;
  bool failed() const { return error_number_ != 0 || tls_failure_ != nullptr; }
  // The server ended a TLS connection without close_notify. That is no failure, but data may be missing.
  bool lacks_closure_alert() const { return lacks_closure_alert_; }

 private:
  void on_ready(unsigned events);
  std::optional<size_t> write_tls(std::string_view first, std::string_view second);
  std::optional<size_t> after_system_error(bool& may_continue);
  std::optional<size_t> after_tls_error(bool& may_continue);

  Descriptor descriptor_;
  Watcher watcher_;
  Owner* owner_;
  ssl_st* tls_ = nullptr;
  const char* tls_failure_ = nullptr;
  int error_number_ = 0;
  bool may_read_ = false;
  bool may_write_ = true;
  bool peer_closed_ = false;
  bool read_was_short_ = false;
  bool lacks_closure_alert_ = false;
};

}  // namespace stockade::net
