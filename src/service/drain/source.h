#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "net/loop.h"
#include "service/drain/delivery.h"

namespace stockade::drain {

struct SourceStatus {
  uint32_t max_receives = 5;
  std::string problem;          // Empty while the queue can be used.
  std::string dead_letter_url;  // Of a remote queue, once it has been described.
  std::string identity;         // Likewise. It differs between remote queues of the same name.
};

// Where a drain gets its messages. It keeps the lease of each alive until it is settled. Made, used and
// destroyed on the drain's loop; no callback runs inside the call that gave it, or after destruction.
class Source {
 public:
  virtual ~Source() = default;

  // Calls back once, when `take` is likely to find something. A source that must receive ahead gathers up to
  // `batch_size` before it calls, and receives no more than `room` unless it holds nothing.
  virtual void when_ready(size_t batch_size, size_t room, net::Task ready) = 0;
  // Takes back the last when_ready.
  virtual void stop_receiving() = 0;

  // What is there now, which may be nothing. Each FIFO group is in order, and in one batch at a time.
  virtual void take(size_t most, std::move_only_function<void(Batch)> done) = 0;

  // One settlement for each message.
  virtual void settle(const Batch& batch, std::vector<Disposition> settlements, net::Task done) = 0;

  // With no batch out: gives back whatever is still leased.
  virtual void hand_back(net::Task done) = 0;

  virtual const SourceStatus& status() const = 0;

  // For an operator. Only a remote queue's source holds messages, which the broker cannot reach.
  using Removed = std::move_only_function<void(base::Result<>)>;
  // Those whose `receipt.sequence`, which counts arrivals, is above `after`.
  virtual Batch peek_held(queue::Sequence /*after*/, size_t /*limit*/) { return {}; }
  // Deletes one, or dead-letters it with `cause`. It calls back only if it returns `started`.
  enum class Removal : uint8_t { started, not_held, being_delivered };
  virtual Removal remove_held(const std::string& /*id*/, const std::optional<std::string>& /*cause*/,
                              Removed /*done*/) {
    return Removal::not_held;
  }
};

}  // namespace stockade::drain
