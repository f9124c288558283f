#include "base/text.h"

#include <fmt/core.h>
#include <simdjson.h>
#include <xxhash.h>

#include "base/hash_secret.h"

namespace stockade::base {

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = to_lower(c);
  return lower;
}

bool is_utf8(std::string_view bytes) { return simdjson::validate_utf8(bytes); }

std::string printable(std::string_view text) {
  const bool valid = is_utf8(text);
  const auto byte_at = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0; };
  // U+0080 to U+009F, which some terminals obey as controls.
  const auto starts_c1 = [&](size_t i) { return byte_at(i) == 0xc2 && byte_at(i + 1) < 0xa0; };
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    const int byte = byte_at(i);
    if (byte < 0x20 || byte == 0x7f || (byte > 0x7f && (!valid || starts_c1(i) || starts_c1(i - 1)))) {
      out += fmt::format("\\x{:02x}", byte);
    } else {
      out += text[i];
    }
  }
  return out;
}

std::string format_bytes(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (bytes < kib) return fmt::format("{} B", bytes);
  if (bytes < mib) return fmt::format("{:.4g} KiB", size / kib);
  if (bytes < gib) return fmt::format("{:.4g} MiB", size / mib);
  return fmt::format("{:.4g} GiB", size / gib);
}

size_t TextHash::operator()(std::string_view text) const {
  const std::string& secret = text_hash_secret();
  return XXH3_64bits_withSecret(text.begin(), text.size(), secret.data(), secret.size());
}

}  // namespace stockade::base
