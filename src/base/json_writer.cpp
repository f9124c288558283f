#include "base/json_writer.h"

#include <cstdint>
#include <cstring>

#include "base/text.h"

namespace stockade::base {
namespace {

using ByteVector = uint8_t __attribute__((vector_size(16)));

constexpr auto needs_escape(auto bytes) { return (bytes < 0x20) | (bytes == '"') | (bytes == '\\'); }

// How one byte is written in a JSON string.
struct Spelling {
  std::array<char, 7> text;
  uint8_t size;
};

constexpr auto spellings = [] {
  constexpr std::string_view with_short_form = "\"\\\n\r\t\b\f";
  constexpr std::string_view short_forms = "\"\\nrtbf";
  constexpr std::string_view digits = "0123456789abcdef";
  std::array<Spelling, 256> table{};
  for (size_t byte = 0; byte < table.size(); ++byte) {
    const auto c = static_cast<char>(byte);
    if (needs_escape(byte) == 0) {
      table[byte] = {{c}, 1};
    } else if (const size_t index = with_short_form.find(c); index != std::string_view::npos) {
      table[byte] = {{'\\', short_forms[index]}, 2};
    } else {
      table[byte] = {{'\\', 'u', '0', '0', digits[byte / 16], digits[byte % 16]}, 6};
    }
  }
  return table;
}();

// Most text needs no escape, so look at 16 bytes a step.
size_t count_plain_bytes(std::string_view text) {
  size_t count = 0;
  for (ByteVector block; count + sizeof block <= text.size(); count += sizeof block) {
    std::memcpy(&block, &text[count], sizeof block);
    if (__builtin_bit_cast(__uint128_t, needs_escape(block)) != 0) break;
  }
  while (count < text.size() && spellings[static_cast<uint8_t>(text[count])].size == 1) ++count;
  return count;
}

// Where one byte needs an escape many do, as in JSON inside JSON. This has no branch for them to mislead.
constexpr size_t escaped_stretch = 128;

void append_escaped(std::string& out, std::string_view stretch) {
  std::array<char, escaped_stretch * sizeof(Spelling)> buffer;
  size_t size = 0;
  for (const char c : stretch) {
    const Spelling& spelling = spellings[static_cast<uint8_t>(c)];
    std::memcpy(&buffer[size], &spelling, sizeof spelling);
    size += spelling.size;
  }
  out.append(buffer.data(), size);
}

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
  size_t plain = count_plain_bytes(text);
  if (plain == text.size()) return append(out, '"', text, '"');
  out += '"';
  while (plain < text.size()) {
    out += text.substr(0, plain);
    const std::string_view stretch = text.substr(plain, escaped_stretch);
    append_escaped(out, stretch);
    text.remove_prefix(plain + stretch.size());
    plain = count_plain_bytes(text);
  }
  append(out, text, '"');
}

}  // namespace stockade::base
