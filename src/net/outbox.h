#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "net/socket.h"
#include "net/spool.h"

namespace stockade::net {

// Bytes that a socket has not taken yet, in order. It allocates only when the peer is slow.
class Outbox {
 public:
  enum class Flush { emptied, progressed, blocked, failed };

  Outbox() = default;
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;
  ~Outbox() { clear(); }

  // Writes what the socket takes now and keeps the rest: `body` by reference if it has an owner and memory
  // allows, and otherwise in a spool. If that is full too, the outbox fails. `owner_bytes` is the memory that
  // the owner keeps alive, if that is more than `body`.
  void send(Socket& socket, std::string_view head, std::string_view body = {},
            const std::shared_ptr<const void>& body_owner = nullptr, size_t owner_bytes = 0);

  // The same, but written when the loop has dealt with the events in hand. A write that wakes its reader
  // leaves the processor's caches and predictors cold, so requests cost much less when no writes come between
  // them. Until then the outbox counts as empty. Call clear() before destroying the socket.
  void send_soon(Socket& socket, std::string_view head, std::string_view body,
                 std::shared_ptr<const void> body_owner, size_t owner_bytes = 0);
  // Writes now what send_soon() was given.
  void hurry();

  // The same for a piece of a body of any length, which waits in a spool. Returns false if the spool is full:
  // the piece is kept all the same, and the caller must send no more until the outbox has emptied.
  bool send_piece(Socket& socket, std::string_view piece);

  // Queues all of `spool`, leaving it intact for a retry.
  void attach(std::shared_ptr<Spool> spool);

  Flush flush(Socket& socket);
  void clear();

  // The size of the bodies that slow peers keep in memory, in the whole process.
  static size_t get_pinned_bytes();

  bool empty() const { return parts_.empty(); }
  bool wrote_anything() const { return wrote_anything_; }

 private:
  struct Part {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
    std::weak_ptr<const Descriptor> file;  // A copy of `bytes`, perhaps.
    std::shared_ptr<Spool> spool;          // In place of `bytes`.
    uint64_t offset = 0;
    bool spool_is_ours = false;
  };

  struct Batch;
  static Batch& batch();
  static constexpr uint32_t not_batched = UINT32_MAX;

  size_t write_now(Socket& socket, std::string_view first, std::string_view second);
  size_t write_from_file(Socket& socket, std::string_view head, const Part& part);
  void keep(Part part, const std::shared_ptr<const void>& owner = nullptr, size_t owner_bytes = 0);
  void copy(std::string_view bytes);
  bool spool(std::string_view bytes);

  std::vector<Part> parts_;
  uint32_t place_in_batch_ = not_batched;
  bool failed_ = false;
  bool wrote_anything_ = false;
};

}  // namespace stockade::net
