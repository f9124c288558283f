#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/random.h"
#include "base/text.h"
#include "base/time.h"

namespace stockade::queue {

// A message's place in its queue. It starts at 1, rises by one with each message, and stays the same through
// redeliveries and restarts. A message that is dead-lettered or redriven takes a new one.
using Sequence = uint64_t;

// Drawn at random each time that a queue is loaded, and kept by the messages sent from then on. A store that
// is restored from a backup hands out some sequences again, but under another epoch: so the pair names one
// message of one queue for ever.
using Epoch = uint64_t;

// The epoch and sequence that a message was sent with. It keeps them when it is dead-lettered or redriven, so
// they identify it in any backup.
struct Origin {
  Epoch epoch = 0;
  Sequence sequence = 0;
};

inline constexpr size_t max_message_bytes = base::mib;

struct MessageId {
  std::array<char, 16> bytes{};

  static MessageId draw(base::Random& random);

  // A queue remembers a deduplication id with its message's id and nothing of the body. So an id may end in a
  // 48-bit checksum of the body, and is then a UUID of version 8, where any other is of version 4.
  MessageId add_body_checksum(std::string_view body) const;
  bool has_body_checksum() const { return (bytes[6] & 0xf0) == 0x80; }

  // As a UUID.
  std::array<char, 36> characters() const;
  std::string text() const {
    const auto uuid = characters();
    return {uuid.begin(), uuid.end()};
  }
  bool operator==(const MessageId&) const = default;
};

// What a message says. All are views, and all but `body` may be empty.
struct Content {
  std::string_view body;
  std::string_view group;
  // Also an HTTP Idempotency-Key. It deduplicates on any kind of queue.
  std::string_view deduplication_id;

  // Kept for the SQS API, and opaque here.
  std::string_view attributes;
  std::string_view body_digest;
  std::string_view trace_header;
  std::string_view sender;

  // Set when the message is dead-lettered.
  std::string_view source_queue;
  std::string_view cause;
};

struct Submission {
  Content content;
  std::optional<std::chrono::milliseconds> delay;  // The queue's, if absent.
  size_t attribute_bytes = 0;                      // What counts against the size limit, besides the body.
  // Equal bodies are duplicates under content-based deduplication only if this is equal too.
  uint64_t deduplication_scope = 0;
};

struct Sent {
  MessageId id;  // For a duplicate, these are the first message's.
  Sequence sequence = 0;
  bool duplicate = false;
  bool fifo = false;
};

// Proof of one receive. It is a plain value, good on any node and after any restart.
struct Receipt {
  Epoch epoch = 0;
  Sequence sequence = 0;
  uint64_t lease = 0;
  base::WallTime received_at;

  bool operator==(const Receipt&) const = default;
};

struct LeaseChange {
  enum class Action {
    extend,   // The lease ends `duration` from now.
    release,  // The lease ends now, and the message is due again after `duration`.
    fail,     // Likewise, and the message's `failures` rises.
  };

  Receipt receipt;
  Action action = Action::extend;
  std::chrono::milliseconds duration{};
};

struct Message {
  MessageId id;
  Content content;
  Receipt receipt;  // Only `epoch` and `sequence` mean anything in a peek.
  Origin origin;    // Zero until the message has been stored.
  base::WallTime sent_at;
  base::WallTime first_received_at;
  uint32_t receives = 0;  // Including this one.
  uint32_t failures = 0;  // Those that a consumer has reported as the message's own.

  std::shared_ptr<const std::string> storage;  // Keeps `content` alive.
};

// The stored form of a message's id and content.
void encode_payload(std::string& out, const MessageId& id, const Content& content);
bool decode_payload(std::string_view payload, MessageId& id, Content& content);

// Whether `text` is UTF-8 of the characters that XML allows, so that every protocol can deliver it.
bool is_message_text(std::string_view text);

// Whether `text` is 1 to 128 ASCII letters, digits and punctuation marks, as a group must be.
bool is_token(std::string_view text);

}  // namespace stockade::queue
