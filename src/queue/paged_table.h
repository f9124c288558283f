#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>

namespace stockade::queue {

// An ordered map for keys that are handed out one after another. Values sit side by side in pages, so a full
// table costs 2 bytes a value, and a page is freed with its last value. Values never move.
template <class Value>
class PagedTable {
 public:
  PagedTable() = default;
  PagedTable(const PagedTable&) = delete;
  PagedTable& operator=(const PagedTable&) = delete;

  size_t size() const { return size_; }

  Value* find(uint64_t key) const {
    Page* page = find_page(key / page_size);
    return page != nullptr && (page->present & bit(key)) != 0 ? &page->values[key % page_size] : nullptr;
  }

  // Adds a default value if there is none.
  Value& operator[](uint64_t key) {
    Page* page = find_page(key / page_size);
    if (page == nullptr) page = &pages_.try_emplace(pages_.end(), key / page_size)->second;
    Value& value = page->values[key % page_size];
    if ((page->present & bit(key)) == 0) {
      page->present |= bit(key);
      value = {};
      ++size_;
    }
    return value;
  }

  void erase(uint64_t key) {
    const uint64_t number = key / page_size;
    Page* page = find_page(number);
    if (page == nullptr || (page->present & bit(key)) == 0) return;
    page->present &= ~bit(key);
    --size_;
    if (page->present != 0) return;
    recent_[number % recent_.size()] = {};
    pages_.erase(number);
  }

  void clear() {
    pages_.clear();
    recent_ = {};
    size_ = 0;
  }

  std::optional<uint64_t> first_key() const {
    if (pages_.empty()) return std::nullopt;
    return pages_.begin()->first * page_size + std::countr_zero(pages_.begin()->second.present);
  }

  // Calls `visit(key, value)` in order, from `first` on, while it returns true. It may not add or erase.
  // Returns the key at which it stopped, or nothing if it reached the end.
  std::optional<uint64_t> scan(uint64_t first, auto visit) const {
    for (auto page = pages_.lower_bound(first / page_size); page != pages_.end(); ++page) {
      for (uint32_t rest = page->second.present; rest != 0; rest &= rest - 1) {
        const uint64_t key = page->first * page_size + std::countr_zero(rest);
        if (key >= first && !visit(key, page->second.values[key % page_size])) return key;
      }
    }
    return std::nullopt;
  }

 private:
  // With 31 slots, a page and its tree node just fit the allocator's 2 KiB class. With 32 they take 2.5 KiB.
  static constexpr size_t page_size = 31;

  struct Page {
    uint32_t present = 0;
    std::array<Value, page_size> values;
  };

  static uint32_t bit(uint64_t key) { return uint32_t{1} << (key % page_size); }

  Page* find_page(uint64_t number) const {
    auto& [recent_number, recent_page] = recent_[number % recent_.size()];
    if (recent_page != nullptr && recent_number == number) return recent_page;
    const auto found = pages_.find(number);
    if (found == pages_.end()) return nullptr;
    recent_number = number;
    return recent_page = &found->second;
  }

  mutable std::map<uint64_t, Page> pages_;
  // Work clusters at a few places, such as the two ends, however long the table is.
  mutable std::array<std::pair<uint64_t, Page*>, 16> recent_{};
  size_t size_ = 0;
};

}  // namespace stockade::queue
