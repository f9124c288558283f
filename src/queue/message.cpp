#include "queue/message.h"

#include <xxhash.h>

#include "queue/codec.h"

namespace stockade::queue {
namespace {

void payload_fields(auto& codec, auto& id, auto& content) {
  codec(Fixed{id.bytes}, content.body, content.group, content.deduplication_id, content.attributes,
        content.body_digest, content.trace_header, content.sender, content.source_queue, content.cause);
}

}  // namespace

MessageId MessageId::draw(base::Random& random) {
  MessageId id{std::bit_cast<std::array<char, 16>>(std::array{random.next(), random.next()})};
  id.bytes[6] = static_cast<char>((id.bytes[6] & 0x0f) | 0x40);
  id.bytes[8] = static_cast<char>((id.bytes[8] & 0x3f) | 0x80);
  return id;
}

MessageId MessageId::add_body_checksum(std::string_view body) const {
  constexpr size_t checksum_bytes = 6;
  MessageId id = *this;
  id.bytes[6] = static_cast<char>((id.bytes[6] & 0x0f) | 0x80);
  const uint64_t seed = std::bit_cast<std::array<uint64_t, 2>>(id.bytes)[0];
  const uint64_t checksum = XXH3_64bits_withSeed(body.data(), body.size(), seed);
  std::memcpy(&id.bytes[id.bytes.size() - checksum_bytes], &checksum, checksum_bytes);
  return id;
}

std::array<char, 36> MessageId::characters() const {
  constexpr std::string_view digits = "0123456789abcdef";
  std::array<char, 36> text{};
  size_t at = 0;
#pragma GCC unroll 16
  for (const char byte : bytes) {
    if (at == 8 || at == 13 || at == 18 || at == 23) text[at++] = '-';
    text[at++] = digits[static_cast<uint8_t>(byte) >> 4];
    text[at++] = digits[byte & 0x0f];
  }
  return text;
}

void encode_payload(std::string& out, const MessageId& id, const Content& content) {
  Encoder encoder(out);
  payload_fields(encoder, id, content);
}

bool decode_payload(std::string_view payload, MessageId& id, Content& content) {
  Decoder decoder(payload);
  payload_fields(decoder, id, content);
  return decoder.ok() && decoder.at_end();
}

bool is_message_text(std::string_view text) {
  // Most text is printable ASCII, which 16 bytes at a time can show: other bytes are negative or small.
  using Block = signed char __attribute__((vector_size(16)));
  size_t at = 0;
  for (Block block; at + sizeof block <= text.size(); at += sizeof block) {
    std::memcpy(&block, &text[at], sizeof block);
    if (std::bit_cast<__uint128_t>(block < ' ') != 0) break;
  }
  text.remove_prefix(at);

  bool is_ascii = true;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte < ' ' && c != '\t' && c != '\n' && c != '\r') return false;
    is_ascii &= byte < 0x80;
  }
  return is_ascii || (base::is_utf8(text) && !text.contains("\uFFFE") && !text.contains("\uFFFF"));
}

bool is_token(std::string_view text) {
  return !text.empty() && text.size() <= 128 &&
         std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

}  // namespace stockade::queue
