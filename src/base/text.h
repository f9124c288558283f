#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stockade::base {

// Letter case is ASCII's throughout, as in the protocols that we speak.
constexpr char to_lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c | 0x20) : c; }
std::string to_lower(std::string_view text);
constexpr bool is_letter(char c) { return to_lower(c) >= 'a' && to_lower(c) <= 'z'; }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr bool iequals(std::string_view a, std::string_view b) {
  const auto same = [](char x, char y) { return x == y || to_lower(x) == to_lower(y); };
  return a.size() == b.size() && std::equal(a.begin(), a.end(), b.begin(), same);
}

constexpr bool istarts_with(std::string_view text, std::string_view prefix) {
  return iequals(text.substr(0, prefix.size()), prefix);
}

constexpr std::string_view trim(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Returns what stands before the first `separator`, and leaves what follows it in `rest`.
constexpr std::string_view take_until(std::string_view& rest, char separator) {
  const size_t at = std::min(rest.find(separator), rest.size());
  const std::string_view taken = rest.substr(0, at);
  rest.remove_prefix(std::min(at + 1, rest.size()));
  return taken;
}

// The whole of `text` as a number, if it is one and fits.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

// A number as text, with no allocation.
class Digits {
 public:
  explicit Digits(uint64_t number)
      : size_(std::to_chars(text_.begin(), text_.end(), number).ptr - text_.data()) {}

  operator std::string_view() const { return {text_.data(), size_}; }

 private:
  std::array<char, 20> text_;
  size_t size_;
};

inline void append_number(std::string& out, uint64_t number) { out += Digits(number); }

// An array is taken for a literal, so that its size is a constant.
template <class Part>
std::string_view view_of(const Part& part) {
  if constexpr (std::is_array_v<Part>) {
    return {part, sizeof part - 1};
  } else if constexpr (std::is_same_v<Part, char>) {
    return {&part, 1};
  } else {
    return part;
  }
}

// Grows `out` once for all the parts, so none of them may be a view of it.
template <class... Parts>
void append(std::string& out, const Parts&... parts) {
  const size_t start = out.size();
  const size_t end = start + (view_of(parts).size() + ...);
  out.resize_and_overwrite(end, [&](char* bytes, size_t) {
    char* next = bytes + start;
    const auto put = [&](std::string_view part) { next = std::copy(part.begin(), part.end(), next); };
    (put(view_of(parts)), ...);
    return end;
  });
}

bool is_utf8(std::string_view bytes);

// Users' text made safe for a terminal or a log line: control characters and broken UTF-8 become escapes.
std::string printable(std::string_view text);

// For people: "512 B", "1.5 MiB".
std::string format_bytes(uint64_t bytes);

inline constexpr size_t kib = 1024;
inline constexpr size_t mib = 1024 * kib;
inline constexpr size_t gib = 1024 * mib;

// Lets a map with std::string keys be searched with a view. Seeded for each process, because clients choose
// the keys.
struct TextHash {
  using is_transparent = void;
  using is_avalanching = void;
  size_t operator()(std::string_view text) const;
};

}  // namespace stockade::base
