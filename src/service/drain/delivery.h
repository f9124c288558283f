#pragma once

// What passes from a source to a sink, and what comes back.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "queue/message.h"

namespace stockade::drain {

// The attribute in which a dead letter on a remote queue carries its cause.
inline constexpr std::string_view cause_attribute = "stockade.cause";
// The attribute in which a copy of a remote message carries the id of the original.
inline constexpr std::string_view original_id_attribute = "stockade.original_id";
// The longest that SQS keeps a message.
inline constexpr std::chrono::seconds longest_remote_retention = std::chrono::days(14);

struct Delivery {
  std::string id;
  std::string_view body;
  std::string_view group;
  base::WallTime sent_at;
  uint32_t attempts = 1;     // Including this one.
  uint32_t failures = 0;     // Those that have counted towards `max_receives`.
  bool alone = false;        // It is to have a transaction of its own.
  bool is_deferred = false;  // It came with a probe, but is not to be attempted.

  queue::Receipt receipt;  // From our own queues only.
  // What the ledger records: `origin` for our own queues, and `original_id` for a remote one. Neither changes
  // when the message is dead-lettered or redriven.
  queue::Origin origin;
  std::string_view original_id;
  std::shared_ptr<const void> storage;  // Keeps the views alive.
};

using Batch = std::vector<Delivery>;

// What a sink made of one message.
struct DeliveryResult {
  enum Kind : uint8_t {
    not_attempted,
    applied,
    duplicate,    // An earlier delivery was applied.
    invalid,      // Its own content is proved to be invalid.
    unavailable,  // The sink said so, or dropped the connection.
    failed,       // Any other error, whoever is at fault.
    // It waits behind another of its FIFO group, and was tried in a transaction that was rolled back.
    dry_run_passed,
    dry_run_failed,
  };

  Kind kind = not_attempted;
  std::string cause;            // May quote the message's values, so it stays with the message.
  std::string summary;          // Quotes none, for health and the log.
  std::string error_signature;  // Equal for every message that meets the same error.
  base::Duration retry_after{};
  bool is_retryable = false;           // A migration could fix it, or the database asks for a retry.
  bool needs_own_transaction = false;  // It was in a transaction that timed out.

  bool succeeded() const { return kind == applied || kind == duplicate; }
  bool shows_sink_works() const { return kind == applied || kind == dry_run_passed; }
};

struct BatchResult {
  // One for each message. On a FIFO queue, none is applied after an earlier one of its group was not.
  std::vector<DeliveryResult> results;
  // What stopped the batch, if no single message took part in it: no connection, a missing table.
  std::optional<DeliveryResult> sink_error;
  bool may_have_committed = false;  // Although the results say not: the response was lost.
  base::Duration longest_operation{};
};

// What a source is to do with one message.
struct Disposition {
  enum Action {
    remove,
    dead_letter,
    retry,     // After `delay`, with one more failure to its name.
    postpone,  // After `delay`, at no cost to it.
  };

  Action action = postpone;
  base::Duration delay{};
  std::string cause;
};

}  // namespace stockade::drain
