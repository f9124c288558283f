#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "backend/backend.h"
#include "base/metrics.h"
#include "service/drain/callbacks.h"
#include "service/drain/retry_policy.h"
#include "service/drain/settings.h"
#include "service/drain/sink.h"
#include "service/drain/slow_start.h"
#include "service/drain/source.h"

namespace stockade::drain {

// Moves one queue into one sink. Each batch waits for messages, then for a permit, and only then is leased,
// written and settled. Made, used and destroyed on its loop, apart from report().
class Drain {
 public:
  struct Parts {
    std::shared_ptr<backend::Backend> backend;
    std::unique_ptr<Source> source;
    std::unique_ptr<Sink> sink;
    std::function<void(std::span<const gateway::Purge>)> purge;  // May be empty.
  };

  Drain(net::Loop& loop, DrainSettings settings, Parts parts);
  ~Drain();

  const DrainSettings& settings() const { return settings_; }
  const backend::Backend& backend() const { return *parts_.backend; }

  // Starts no more batches, settles those in hand, hands back the rest and calls `done`.
  void finish(net::Task done);

  // An operator's controls. A suspended drain finishes the batches in hand and starts no more.
  void set_suspended(bool suspended);
  void forget_message(const std::string& id);
  std::string get_error(const std::string& id) const { return policy_.get_error(id); }
  Source& get_source() const { return *parts_.source; }

  void report(base::Report& report) const;

 private:
  struct InflightBatch {
    std::shared_ptr<const Batch> batch;
    base::Instant started;
    RetryPolicy::Attempt attempt;
  };

  size_t room() const;
  void advance();
  void ask_for_permit();
  void lease(backend::Permit permit);
  void dispatch(Batch batch, backend::Permit permit);
  void write(Batch batch, const RetryPolicy::Attempt& attempt, backend::Permit permit);
  void conclude(const InflightBatch& inflight, const BatchResult& outcome);
  void settle(const Batch& batch, std::vector<Disposition> dispositions);
  void limit_to_probes();
  void stop_receiving();
  void count(const Batch& batch, const BatchResult& outcome, const std::vector<Disposition>& dispositions);
  std::string describe_problem();
  void refresh_health();

  net::Loop& loop_;
  const DrainSettings settings_;
  Parts parts_;
  const std::shared_ptr<backend::Lane> lane_;
  RetryPolicy policy_;
  SlowStartController slow_start_;

  // Only one batch at a time is on its way to the sink.
  enum class Stage { idle, awaiting_messages, awaiting_permit, leasing } stage_ = Stage::idle;
  backend::Ticket ticket_;
  bool prepared_;
  bool finishing_ = false;
  net::Task on_finished_;
  size_t writing_ = 0;  // Batches.
  size_t settling_ = 0;
  base::Instant not_before_;
  base::Instant next_dead_letter_log_;
  net::Timer wake_;
  net::Timer health_check_;

  std::atomic<size_t> in_flight_ = 0;  // Messages at the sink.
  std::atomic<size_t> allowance_ = 0;
  std::atomic<bool> paused_ = false;
  std::atomic<uint64_t> applied_ = 0;
  std::atomic<uint64_t> duplicates_ = 0;
  std::atomic<uint64_t> dead_lettered_ = 0;
  std::atomic<uint64_t> retried_ = 0;
  std::atomic<uint64_t> pauses_ = 0;
  base::Histogram batch_latency_;
  mutable std::mutex mutex_;
  std::string problem_;  // Guarded by mutex_.

  Lifeline lifeline_;
};

}  // namespace stockade::drain
