#pragma once

#include <memory>

#include "queue/message.h"

namespace stockade::queue {

// Remembers recent deduplication ids, as 128-bit hashes, at about 90 bytes each.
class Deduplication {
 public:
  using Key = std::array<uint64_t, 2>;

  struct Entry {
    Key key{};
    MessageId id;
    Sequence sequence = 0;
    base::WallTime expires_at;
  };

  // `seed` is unknown to clients, so that they cannot aim at a collision.
  static Key key_of(uint64_t seed, std::string_view group, std::string_view id);

  Deduplication();
  ~Deduplication();

  const Entry* find(const Key& key, base::WallTime now) const;
  void add(const Entry& entry);
  void expire(base::WallTime now);
  void clear();
  size_t size() const;

  // Entries are numbered as they are added.
  uint64_t begin_number() const { return begin_number_; }
  uint64_t end_number() const { return begin_number_ + size(); }
  const Entry& at(uint64_t number) const;

  // Recovery meets entries out of order, and some twice. It restores them all, and then finishes.
  void restore(const Entry& entry);
  void finish_restoring(base::WallTime now);

 private:
  struct Tables;

  Tables& tables();

  std::unique_ptr<Tables> tables_;  // Most queues never need them.
  uint64_t begin_number_ = 0;
};

}  // namespace stockade::queue
