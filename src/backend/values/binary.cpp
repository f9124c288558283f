#include "backend/values/binary.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>

#include "base/digest.h"
#include "base/text.h"

namespace stockade::backend {
namespace {

std::optional<std::string> decode_hex(std::string_view digits) {
  if (digits.size() % 2 != 0) return std::nullopt;
  std::string bytes(digits.size() / 2, '\0');
  for (size_t index = 0; index < bytes.size(); ++index) {
    const std::string_view pair = digits.substr(2 * index, 2);
    uint8_t byte = 0;
    if (std::from_chars(pair.begin(), pair.end(), byte, 16).ptr != pair.end()) return std::nullopt;
    bytes[index] = static_cast<char>(byte);
  }
  return bytes;
}

// The text between the quotes of repr(bytes).
std::optional<std::string> decode_python_bytes(std::string_view rest) {
  constexpr std::string_view escape_letters = "tnr\\'";
  constexpr std::string_view escaped_bytes = "\t\n\r\\'";
  std::string bytes;
  while (rest.contains('\\')) {
    bytes += base::take_until(rest, '\\');
    if (const auto byte =
            rest.starts_with('x') && rest.size() >= 3 ? decode_hex(rest.substr(1, 2)) : std::nullopt) {
      bytes += *byte;
      rest.remove_prefix(3);
    } else if (!rest.empty() && escape_letters.contains(rest.front())) {
      bytes += escaped_bytes[escape_letters.find(rest.front())];
      rest.remove_prefix(1);
    } else {
      return std::nullopt;
    }
  }
  return bytes.append(rest);
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string digits(text);
  // MIME encoders, and Ruby's default one, break lines.
  std::erase_if(digits, [](char c) { return c == '\r' || c == '\n'; });
  if (digits.empty() && !text.empty()) return std::nullopt;
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  // An encoder leaves the unused bits zero, and the decoder ignores blanks.
  auto bytes = base::from_base64(digits);
  return bytes && base::to_base64(*bytes) == digits ? bytes : std::nullopt;
}

// Without padding, base64 looks like a word, an identifier, a token, a path or hex, unless it is long and has
// both of its symbols.
bool has_base64_evidence(std::string_view text) {
  constexpr size_t min_unpadded_length = 32;
  return text.empty() || text.contains('=') ||
         (text.size() >= min_unpadded_length && text.contains('+') && text.contains('/'));
}

}  // namespace

bool is_ambiguous_base64(std::string_view text) { return !has_base64_evidence(text) && decode_base64(text); }

base::Result<std::string> decode_binary_text(std::string_view text) {
  std::optional<std::string> bytes;
  if (text.starts_with("\\x")) {
    bytes = decode_hex(text.substr(2));
  } else if (text.size() >= 3 && (text.starts_with("b'") || text.starts_with("b\"")) &&
             text.ends_with(text[1])) {
    bytes = decode_python_bytes(text.substr(2, text.size() - 3));
  } else if (has_base64_evidence(text)) {
    bytes = decode_base64(text);
  }
  if (bytes) return std::move(*bytes);
  return base::fail(
      "is ambiguous as binary data: it could be text, hex or base64; write \\x and hex digits, or an array "
      "of "
      "bytes, or decode it in a statement");
}

base::Result<std::string> decode_binary_json(const base::JsonValue& value) {
  using Type = base::JsonValue::Type;
  const bool is_buffer = value.children.size() == 2 && value["type"].text == "Buffer";
  const base::JsonValue& list = is_buffer ? value["data"] : value;
  bool is_valid = list.type == Type::array || list.type == Type::object;
  std::string bytes;
  int min = 0;
  int max = 0;
  for (const base::JsonValue& item : list.children) {
    const auto number = item.type == Type::number ? base::parse_number<int>(item.text) : std::nullopt;
    is_valid = is_valid && number &&
               (list.type == Type::array || item.key == std::string_view(base::Digits(bytes.size())));
    min = std::min(min, number.value_or(0));
    max = std::max(max, number.value_or(0));
    bytes += static_cast<char>(number.value_or(0));
  }
  // Java's bytes are signed.
  if (is_valid && min >= INT8_MIN && max <= (min < 0 ? INT8_MAX : UINT8_MAX)) return bytes;
  return base::fail("is not binary data; write base64, or an array of numbers from 0 to 255");
}

}  // namespace stockade::backend
