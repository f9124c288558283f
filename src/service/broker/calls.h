#pragma once

// What is asked of the broker, and what it answers. All are plain values.

#include <optional>
#include <string>
#include <vector>

#include "queue/definition.h"
#include "queue/message.h"
#include "queue/refusal.h"

namespace stockade::service {

// One outcome for each entry of a call, in order.
template <class T = void>
using Outcomes = std::vector<queue::Outcome<T>>;

using queue::Sent;

struct SendCall {
  using Entry = queue::Submission;  // What it views is copied before the call returns.

  std::string queue;
  std::vector<Entry> entries;
  // Amazon's rules: a FIFO message needs a way to be deduplicated, and a standard one may not have an id.
  // An entry that breaks them, or lacks its group, fails the whole call.
  bool strict_deduplication = false;
};

struct ReceiveCall {
  std::string queue;
  size_t max_messages = 1;
  size_t max_bytes = 16 * base::mib;                      // The message that passes this is the last.
  std::optional<queue::Milliseconds> visibility_timeout;  // The queue's, if absent.
  std::optional<queue::Milliseconds> wait;                // Likewise.
  std::string attempt_id;
  // For a consumer that reports failures and dead-letters by itself, as a drain does. The queue's
  // `max_receives`, `retry_backoff` and limit on messages in flight do not apply.
  bool managed = false;
};

// Waits until a receive would find something, and leases nothing.
struct WatchCall {
  std::string queue;
  queue::Milliseconds wait = 20s;
};

struct RemoveCall {
  std::string queue;
  std::vector<queue::Receipt> receipts;
  bool ignore_leases = false;  // For an operator, whose receipts come from a peek.
};

struct ChangeLeaseCall {
  using Entry = queue::LeaseChange;
  using Action = Entry::Action;

  std::string queue;
  std::vector<Entry> entries;
};

// Moves leased messages to the queue's dead-letter queue, each in one atomic step.
struct DeadLetterCall {
  struct Entry {
    queue::Receipt receipt;
    std::string cause;  // Cut at 4 KiB.
  };

  std::string queue;
  std::vector<Entry> entries;
  bool ignore_leases = false;  // As in RemoveCall.
};

// Reads messages in any state, by rising sequence, and changes nothing.
struct PeekCall {
  std::string queue;
  queue::Sequence after = 0;
  size_t max_messages = 10;
  size_t max_bytes = 16 * base::mib;
};

struct QueueInfo {
  queue::Definition definition;
  queue::Statistics statistics;
};

// Queues in the order of their names.
struct ListCall {
  std::string prefix;
  std::string after;
  std::string dead_letter;  // If set, only the queues that dead-letter into this one.
  size_t limit = SIZE_MAX;
};

// Makes the queue if there is none of that name, and describes the one that there is.
struct CreateCall {
  std::string queue;
  queue::QueueSettings settings;
  queue::Labels tags;
};

// Refused with `conflict` unless the settings and tags are still those of `before`.
struct UpdateCall {
  queue::Definition before;
  queue::QueueSettings settings;
  queue::Labels tags;
};

// Starts a redrive. Its progress is in the queue's Definition::moves, and it carries on after a restart.
struct MoveCall {
  std::string queue;
  std::string destination;  // Empty to send each message back where it came from.
  uint32_t per_second = 0;  // 0 for 500.
};

// The MoveTask::failure of a redrive that has nowhere to put a message.
inline constexpr std::string_view unknown_origin =
    "a message was not dead-lettered, so it needs a destination";
inline constexpr std::string_view missing_destination = "the destination queue does not exist";

struct CancelMoveCall {
  std::string queue;
  queue::MessageId task;
};

}  // namespace stockade::service
