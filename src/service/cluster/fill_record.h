#pragma once

#include "service/cluster/purge_log.h"

namespace stockade::cluster {

// What one node's fetch brought, as the others read it.
struct FillRecord {
  enum class Kind : uint8_t {
    declined,  // Nothing that they may have.
    variance,  // The key has variants, which are kept under names of their own.
    response,
    failure,
  };

  Kind kind = Kind::declined;
  uint64_t version = 0;
  Position since;         // Where the purge log stood before the fetch began.
  base::Duration took{};  // From then until this was written.
  gateway::Terms terms;
  std::string variant;  // The digest of the key and the selector.

  std::string encode(const gateway::Stored* response, const gateway::Failure* failure,
                     base::Instant now) const;
};

struct ReadFill {
  FillRecord record;
  std::shared_ptr<gateway::Stored> response;  // With no selector or freshness; a variance has nothing else.
  gateway::FailureRef failure;

  // Its age runs up to `now`, as though it had just been written. Nothing if the bytes are malformed.
  static std::optional<ReadFill> decode(std::string_view bytes, base::Instant now);
};

}  // namespace stockade::cluster
