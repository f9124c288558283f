#pragma once

#include <functional>
#include <memory>

#include "backend/budget.h"
#include "service/drain/delivery.h"
#include "service/drain/source.h"

namespace stockade::drain {

// Where a drain puts its messages. Made, used and destroyed on the drain's loop.
class Sink {
 public:
  using Done = std::move_only_function<void(BatchResult)>;

  virtual ~Sink() = default;

  // Whether to begin with an empty batch, which finds faults of the set-up before any message is leased.
  virtual bool needs_preparing() const = 0;

  // `done` runs on the loop, never inside this call.
  virtual void write(std::shared_ptr<const Batch> batch, backend::Permit permit, Done done) = 0;

  // Before each batch: tells the ledger whether deletes are reaching the queue.
  virtual void note_source(const SourceStatus& /*status*/) {}
};

}  // namespace stockade::drain
