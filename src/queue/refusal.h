#pragma once

#include <expected>
#include <string>

namespace stockade::queue {

// Why a call, or one entry of it, changed nothing.
struct Refusal {
  enum Code {
    no_such_queue,
    too_large,
    invalid,  // See the message. The seven that follow are kinds of this.
    empty_body,
    invalid_characters,
    missing_group,
    missing_deduplication_id,
    unwanted_deduplication_id,
    unwanted_delay,
    deduplication_id_reused,  // With a different body.
    store_full,               // Until messages are consumed.
    overloaded,               // Too much is waiting for the disk, or for messages. Try again shortly.
    unavailable,              // The store failed or is closing. The call may or may not have taken effect.
    too_many_in_flight,
    lease_lost,     // The message is gone, or somebody else has received it since.
    lease_expired,  // FIFO only.
    lease_too_long,
    being_delivered,  // By a drain.
    no_such_message,
    no_such_task,
    conflict,   // With the state of the queue: see the message.
    misplaced,  // This node does not own the queue. The broker deals with it, so no caller sees it.
  };

  Code code;
  std::string message;  // For people.
  size_t limit = 0;     // For `too_large`.
};

template <class T = void>
using Outcome = std::expected<T, Refusal>;

inline std::unexpected<Refusal> refuse(Refusal::Code code, std::string message) {
  return std::unexpected(Refusal{code, std::move(message)});
}

inline std::unexpected<Refusal> refuse_while_delivered() {
  return refuse(Refusal::being_delivered,
                "a drain is delivering the message now; run `stockade drain pause`, and try again");
}

}  // namespace stockade::queue
