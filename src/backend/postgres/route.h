#pragma once

#include <atomic>
#include <deque>

#include "backend/postgres/plan.h"
#include "backend/sql/batched_route.h"

namespace stockade::backend::postgres {

class Batch;

// Counts for the backend's report.
struct Tally {
  std::atomic<uint64_t> wrapped_batches = 0;
  std::atomic<uint64_t> pipelined_batches = 0;
  std::atomic<uint64_t> split_batches = 0;
};

// Keeps a current plan for one statement, and runs its batches on the background loop.
class Route final : public BatchedRoute {
 public:
  // `tally` is the backend's.
  Route(std::shared_ptr<SqlBackend> backend, SqlRouteSettings settings, std::shared_ptr<Pool> pool,
        Tally& tally);
  ~Route() override;

  void canonicalize(size_t index, SqlValue& value) const override;
  base::Result<std::string> check() override;

 private:
  friend class Batch;

  std::optional<size_t> find_invalid(std::span<const SqlValue> values) const override;
  void start(Permit permit, SqlCalls calls) override;

  // On the background loop.
  void run(std::shared_ptr<Batch> batch);
  void on_inspected(SqlResult<std::shared_ptr<const Plan>> plan);
  // The schema may have changed. With `statements_stale`, it surely has.
  void distrust(const Plan& plan, bool statements_stale);
  // After an error that a schema change could explain: whether a retry will run on a newer plan than `plan`.
  bool request_reinspection(const Plan& plan);

  const std::shared_ptr<Pool> pool_;
  Tally& tally_;

  // For other threads: the latest plan to bring new parameter types, and until when it may be relied on to
  // refuse values. Such plans are kept in `published_`, as nobody knows when their readers are done.
  std::atomic<const Plan*> typed_plan_ = nullptr;
  std::atomic<base::Instant> typed_until_{};

  // On the background loop.
  std::deque<std::shared_ptr<const Plan>> published_;
  std::shared_ptr<const Plan> plan_;
  bool distrusted_ = false;
  base::Instant next_reinspection_;  // Limits the inspections that a statement which always fails can cause.
  std::vector<std::shared_ptr<Batch>> awaiting_plan_;
  policy::WrapChooser chooser_;
};

}  // namespace stockade::backend::postgres
