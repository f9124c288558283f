#include "net/outbox.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "net/hot_bodies.h"

namespace stockade::net {
namespace {

// No more than one read brings, and than the kernel already holds for each slow peer.
constexpr size_t max_unaccounted_bytes = 128 * base::kib;
constexpr size_t max_pinned_bytes = 256 * base::mib;

// The bodies that slow peers keep in memory, perhaps after the cache has let them go. Each counts once,
// however many wait for it.
class PinnedBodies {
 public:
  // Null when too much is pinned already.
  std::shared_ptr<const void> pin(std::shared_ptr<const void> owner, size_t bytes) {
    const void* const body = owner.get();
    const std::lock_guard lock(mutex_);
    if (!pins_.contains(body)) {
      if (total_ + bytes > max_pinned_bytes) return nullptr;
      total_ += pins_[body].bytes = bytes;
    }
    ++pins_[body].holders;
    return {body, [this, owner = std::move(owner)](const void* released) { unpin(released); }};
  }

  size_t get_total_bytes() {
    const std::lock_guard lock(mutex_);
    return total_;
  }

 private:
  struct Pin {
    size_t bytes = 0;
    size_t holders = 0;
  };

  void unpin(const void* body) {
    const std::lock_guard lock(mutex_);
    const auto pin = pins_.find(body);
    if (--pin->second.holders > 0) return;
    total_ -= pin->second.bytes;
    pins_.erase(pin);
  }

  std::mutex mutex_;
  std::unordered_map<const void*, Pin> pins_;
  size_t total_ = 0;
} pinned_bodies;

thread_local HotBodies hot_bodies;

}  // namespace

// What one thread's outboxes were given by send_soon().
struct Outbox::Batch {
  // Small enough to stay in the processor's cache, and to hold back the first answer for under a millisecond.
  static constexpr size_t max_writes = 64;
  static constexpr size_t max_copied_body = 4 * base::kib;

  struct Write {
    Outbox* outbox;  // Null once it is written or dropped.
    Socket* socket;
    size_t start;
    size_t size;
    std::string_view body;
    std::shared_ptr<const void> body_owner;
    size_t owner_bytes;
  };

  void write_all() {
    for (const Write& write : writes) {
      if (write.outbox != nullptr) write.outbox->hurry();
    }
    writes.clear();
    bytes.clear();
  }

  std::vector<Write> writes;
  std::string bytes;
};

size_t Outbox::get_pinned_bytes() { return pinned_bodies.get_total_bytes(); }

Outbox::Batch& Outbox::batch() {
  thread_local Batch instance;
  return instance;
}

void Outbox::send_soon(Socket& socket, std::string_view head, std::string_view body,
                       std::shared_ptr<const void> body_owner, size_t owner_bytes) {
  const bool copied = body.size() <= Batch::max_copied_body;
  if (place_in_batch_ != not_batched || (!copied && !body_owner))
    return send(socket, head, body, body_owner, owner_bytes);
  Batch& all = batch();
  if (all.writes.size() == Batch::max_writes) {
    all.write_all();
  } else if (all.writes.empty()) {
    Loop::current()->post([&all] { all.write_all(); });
  }
  const size_t start = all.bytes.size();
  base::append(all.bytes, head, copied ? std::exchange(body, {}) : std::string_view());
  place_in_batch_ = all.writes.size();
  all.writes.emplace_back(this, &socket, start, all.bytes.size() - start, body, std::move(body_owner),
                          owner_bytes);
}

void Outbox::hurry() {
  if (place_in_batch_ == not_batched) return;
  Batch& all = batch();
  Batch::Write& write = all.writes[std::exchange(place_in_batch_, not_batched)];
  write.outbox = nullptr;
  send(*write.socket, std::string_view(all.bytes).substr(write.start, write.size), write.body,
       std::exchange(write.body_owner, nullptr), write.owner_bytes);
}

void Outbox::clear() {
  if (place_in_batch_ != not_batched)
    batch().writes[std::exchange(place_in_batch_, not_batched)].outbox = nullptr;
  parts_.clear();
  failed_ = wrote_anything_ = false;
}

size_t Outbox::write_now(Socket& socket, std::string_view first, std::string_view second) {
  if (failed_ || (first.empty() && second.empty())) return 0;
  const std::optional<size_t> written = socket.write(first, second);
  failed_ = !written;
  wrote_anything_ |= written > 0;
  return written.value_or(0);
}

size_t Outbox::write_from_file(Socket& socket, std::string_view head, const Part& part) {
  const auto file = part.file.lock();
  if (!file || failed_ || !socket.may_write_files()) return 0;
  const size_t written = socket.write_with_file(head, *file, part.offset, part.bytes.size());
  wrote_anything_ |= written > 0;
  return written;
}

void Outbox::keep(Part part, const std::shared_ptr<const void>& owner, size_t owner_bytes) {
  const std::string_view rest = part.bytes.substr(part.offset);
  if (rest.empty() || failed_) return;
  const size_t size = std::max(part.bytes.size(), owner_bytes);
  part.owner = owner && size > max_unaccounted_bytes ? pinned_bodies.pin(owner, size) : owner;
  if (part.owner) {
    parts_.push_back(std::move(part));
  } else if (rest.size() <= max_unaccounted_bytes) {
    copy(rest);
  } else {
    failed_ = !spool(rest);
  }
}

void Outbox::copy(std::string_view bytes) {
  auto kept = std::make_shared<const std::string>(bytes);
  parts_.push_back({.bytes = *kept, .owner = kept});
}

bool Outbox::spool(std::string_view bytes) {
  if (empty() || !parts_.back().spool_is_ours) {
    parts_.push_back({.spool = std::make_shared<Spool>(Spool::Use::download), .spool_is_ours = true});
  }
  return parts_.back().spool->append(bytes).has_value();
}

void Outbox::send(Socket& socket, std::string_view head, std::string_view body,
                  const std::shared_ptr<const void>& body_owner, size_t owner_bytes) {
  hurry();
  Part part{.bytes = body};
  if (body_owner && socket.may_write_files()) part.file = hot_bodies.file_for(body, body_owner);
  size_t written = empty() ? write_from_file(socket, head, part) : 0;
  const auto of_head = [&] { return std::min(written, head.size()); };
  if (empty()) written += write_now(socket, head.substr(of_head()), body.substr(written - of_head()));
  if (written == head.size() + body.size() && !failed_) return;
  part.offset = written - of_head();
  keep({.bytes = head, .offset = of_head()});
  keep(std::move(part), body_owner, owner_bytes);
  // The peer must not wait for the rest, and its hang-up brings the owner back to find the failure.
  if (failed_) socket.finish_writing();
}

bool Outbox::send_piece(Socket& socket, std::string_view piece) {
  hurry();
  if (empty()) piece.remove_prefix(write_now(socket, piece, {}));
  if (piece.empty() || failed_ || spool(piece)) return true;
  copy(piece);
  return false;
}

void Outbox::attach(std::shared_ptr<Spool> spool) { parts_.push_back({.spool = std::move(spool)}); }

Outbox::Flush Outbox::flush(Socket& socket) {
  Flush unfinished = Flush::blocked;
  while (!empty() && !failed_) {
    Part& part = parts_.front();
    if (part.offset == (part.spool ? part.spool->size() : part.bytes.size())) {
      parts_.erase(parts_.begin());
      continue;
    }
    if (const size_t written = write_from_file(socket, {}, part); written > 0) {
      part.offset += written;
      unfinished = Flush::progressed;
      continue;
    }
    const auto bytes = part.spool ? part.spool->read(part.offset) : part.bytes.substr(part.offset);
    if (!bytes) return Flush::failed;
    const size_t written = write_now(socket, *bytes, {});
    part.offset += written;
    if (part.spool_is_ours) part.spool->release_before(part.offset);
    if (written > 0) unfinished = Flush::progressed;
    if (written < bytes->size() && !failed_) return unfinished;
  }
  return failed_ ? Flush::failed : Flush::emptied;
}

}  // namespace stockade::net
