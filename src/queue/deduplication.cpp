#include "queue/deduplication.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <xxhash.h>

#include <deque>

namespace stockade::queue {

struct Deduplication::Tables {
  struct KeyHash {
    using is_avalanching = void;
    size_t operator()(const Key& key) const { return key[0]; }
  };

  std::deque<Entry> entries;
  boost::unordered_flat_map<Key, uint64_t, KeyHash> numbers;
};

Deduplication::Key Deduplication::key_of(uint64_t seed, std::string_view group, std::string_view id) {
  if (!group.empty()) seed = XXH3_64bits_withSeed(group.data(), group.size(), seed);
  const XXH128_hash_t hash = XXH3_128bits_withSeed(id.data(), id.size(), seed);
  return {hash.low64, hash.high64};
}

Deduplication::Deduplication() = default;
Deduplication::~Deduplication() = default;

Deduplication::Tables& Deduplication::tables() {
  if (!tables_) tables_ = std::make_unique<Tables>();
  return *tables_;
}

size_t Deduplication::size() const { return tables_ ? tables_->entries.size() : 0; }

const Deduplication::Entry& Deduplication::at(uint64_t number) const {
  return tables_->entries[number - begin_number_];
}

const Deduplication::Entry* Deduplication::find(const Key& key, base::WallTime now) const {
  if (!tables_) return nullptr;
  const auto found = tables_->numbers.find(key);
  return found != tables_->numbers.end() && at(found->second).expires_at > now ? &at(found->second) : nullptr;
}

void Deduplication::add(const Entry& entry) {
  tables().numbers[entry.key] = end_number();
  tables_->entries.push_back(entry);
}

void Deduplication::expire(base::WallTime now) {
  if (!tables_) return;
  auto& [entries, numbers] = *tables_;
  for (; !entries.empty() && entries.front().expires_at <= now; entries.pop_front(), ++begin_number_) {
    const auto found = numbers.find(entries.front().key);
    if (found != numbers.end() && found->second == begin_number_) numbers.erase(found);
  }
  if (entries.empty()) tables_.reset();
}

void Deduplication::clear() {
  begin_number_ = end_number();
  tables_.reset();
}

void Deduplication::restore(const Entry& entry) { tables().entries.push_back(entry); }

void Deduplication::finish_restoring(base::WallTime now) {
  if (!tables_) return;
  const std::unique_ptr<Tables> restored = std::move(tables_);
  std::ranges::sort(restored->entries, {}, &Entry::expires_at);
  for (const Entry& entry : restored->entries) {
    if (entry.expires_at > now && find(entry.key, now) == nullptr) add(entry);
  }
}

}  // namespace stockade::queue
