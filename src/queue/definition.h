#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "policy/backoff.h"
#include "queue/message.h"

namespace stockade::queue {

using Milliseconds = std::chrono::milliseconds;
using Labels = std::map<std::string, std::string, std::less<>>;

inline constexpr Milliseconds max_lease = 12h;

constexpr bool is_name_character(char c) {
  return base::is_letter(c) || base::is_digit(c) || c == '_' || c == '-';
}

// Up to 80 of A-Za-z0-9_-, the last five of which may be ".fifo".
bool is_queue_name(std::string_view name);
inline bool is_fifo_name(std::string_view name) { return name.ends_with(".fifo"); }

struct QueueSettings {
  Milliseconds visibility_timeout = 30s;
  Milliseconds delay{};
  Milliseconds receive_wait{};
  std::optional<Milliseconds> retention;  // Without one, messages are kept until they are consumed.
  size_t max_message_bytes = queue::max_message_bytes;

  std::string dead_letter;  // A queue's name, or empty.
  uint32_t max_receives = 5;
  // An extra wait, after a lease runs out, before the message is delivered again.
  std::optional<policy::Backoff> retry_backoff;

  Milliseconds deduplication_window = 5min;
  bool deduplicate_by_content = false;
  bool deduplicate_by_group = false;

  Labels attributes;  // Kept for the SQS API, and opaque here.

  bool operator==(const QueueSettings&) const = default;
};

// A redrive of the messages that a dead-letter queue held when it began.
struct MoveTask {
  enum class State : uint8_t { running, completed, cancelled, failed };
  static constexpr uint32_t default_per_second = 500;

  MessageId id;
  std::string destination;  // Empty to send each message back where it came from.
  uint32_t per_second = 0;  // 0 for the default rate.
  State state = State::running;
  base::WallTime started_at;
  Sequence end = 0;  // Messages from here on arrived after the start.
  uint64_t total = 0;
  uint64_t moved = 0;
  std::string failure;
  // The queue that it last found on another node, and so needs brought to this one.
  std::string awaited;

  bool operator==(const MoveTask&) const = default;
};

// All that is stored about a queue, apart from its messages.
struct Definition {
  std::string name;
  uint64_t identity = 0;  // Random, so a queue made again under the same name has another.
  base::WallTime created_at;
  base::WallTime modified_at;
  QueueSettings settings;
  Labels tags;
  std::vector<MoveTask> moves;  // Out of this queue, newest first.
  // What the configuration file last said, or nothing if the queue is not declared there.
  std::optional<QueueSettings> declared;

  bool fifo() const { return is_fifo_name(name); }
  bool is_moving() const { return !moves.empty() && moves.front().state == MoveTask::State::running; }
  // The queues that it moves messages to: its dead-letter queue, a space, and any that a redrive awaits.
  std::string companions() const {
    return settings.dead_letter + ' ' + (is_moving() ? moves.front().awaited : "");
  }
  bool operator==(const Definition&) const = default;
};

std::string encode_definition(const Definition& definition);
std::optional<Definition> decode_definition(std::string_view bytes);

struct Statistics {
  uint64_t available = 0;  // On a FIFO queue, this includes those behind a locked group.
  uint64_t in_flight = 0;
  uint64_t delayed = 0;  // Not yet due, or backing off.
  uint64_t stored_bytes = 0;
  Milliseconds oldest_age{};
};

}  // namespace stockade::queue
