#pragma once

// The primitives of the stored format: LEB128 integers, little-endian words and counted strings.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/time.h"

namespace stockade::queue {

static_assert(std::endian::native == std::endian::little);

// Marks a value that is stored as its bytes, because it is random or must be found at a fixed place.
template <class T>
struct Fixed {
  T& value;
};
template <class T>
Fixed(T&) -> Fixed<T>;

// Encoder and Decoder are called alike, so that one function lists a record's fields for both.
class Encoder {
 public:
  explicit Encoder(std::string& out) : out_(out) {}

  // Room is made once, for the most that the fields can take.
  void operator()(const auto&... fields) {
    const size_t start = out_.size();
    out_.resize_and_overwrite(start + (most_bytes(fields) + ...), [&](char* bytes, size_t) {
      next_ = bytes + start;
      (put(fields), ...);
      return static_cast<size_t>(next_ - bytes);
    });
  }

 private:
  static constexpr size_t most_number_bytes = 10;

  template <class T>
  static size_t most_bytes(const T& field) {
    if constexpr (std::is_convertible_v<T, std::string_view>) return most_number_bytes + field.size();
    if constexpr (requires { field.value; }) return sizeof field.value;
    return most_number_bytes;
  }

  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void put(T value) {
    auto number = static_cast<uint64_t>(value);
    char* next = next_;
    for (; number >= 0x80; number >>= 7) *next++ = static_cast<char>(number | 0x80);
    *next++ = static_cast<char>(number);
    next_ = next;
  }

  template <class T>
  void put(Fixed<T> field) {
    std::memcpy(next_, &field.value, sizeof(T));
    next_ += sizeof(T);
  }

  template <class Rep, class Period>
  void put(std::chrono::duration<Rep, Period> duration) {
    put(duration.count());
  }

  void put(base::WallTime time) { put(time.time_since_epoch()); }

  void put(std::string_view text) {
    put(text.size());
    next_ = std::copy(text.begin(), text.end(), next_);
  }

  std::string& out_;
  char* next_ = nullptr;
};

// Once input runs out or is malformed, ok() is false and every field reads as zero.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  void operator()(auto&&... fields) { (get(fields), ...); }

  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }

  std::string_view take(size_t size) {
    if (size > rest_.size()) return fail();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t number() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    fail();
    return 0;
  }

 private:
  std::string_view fail() {
    ok_ = false;
    return rest_ = {};
  }

  template <class T>
    requires std::is_integral_v<T> || std::is_enum_v<T>
  void get(T& value) {
    value = static_cast<T>(number());
  }

  template <class T>
  void get(Fixed<T> field) {
    field.value = {};
    if (const std::string_view bytes = take(sizeof(T)); ok_)
      std::memcpy(&field.value, bytes.begin(), sizeof(T));
  }

  // No stored time comes near the limit, which keeps sums of them from overflowing.
  template <class Rep, class Period>
  void get(std::chrono::duration<Rep, Period>& duration) {
    const uint64_t count = number();
    if (count >> 60 != 0) fail();
    duration = std::chrono::duration<Rep, Period>(ok_ ? count : 0);
  }

  void get(base::WallTime& time) {
    base::WallTime::duration since_epoch;
    get(since_epoch);
    time = base::WallTime(since_epoch);
  }

  void get(std::string_view& text) { text = take(number()); }
  void get(std::string& text) { text = take(number()); }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace stockade::queue
