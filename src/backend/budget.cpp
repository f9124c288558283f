#include "backend/budget.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "backend/background.h"
#include "base/log.h"
#include "base/random.h"
#include "policy/scheduler.h"

namespace stockade::backend {
namespace {

constexpr base::Duration saturation_check_interval = 500ms;
// Long polls end and return, so saturation has ended only once it has not been seen for this long.
constexpr base::Duration saturation_memory = 5s;

// Work that has a permit to itself.
class SingleWaiter final : public Waiter {
 public:
  SingleWaiter(net::Loop& loop, Lane::Callback done) : loop_(loop), done_(std::move(done)) {}

  void refuse(Refusal refusal) override { post(std::unexpected(refusal)); }

  void post(Grant grant) {
    loop_.post([done = std::move(done_), grant = std::move(grant)]() mutable { done(std::move(grant)); });
  }

  void call(Grant grant) { done_(std::move(grant)); }

 private:
  net::Loop& loop_;
  Lane::Callback done_;
};

}  // namespace

struct Budget::State {
  State(const BudgetSettings& settings, std::string name) : name(std::move(name)), scheduler(settings) {}

  void update_scheduler(base::Instant now) {
    if (share) scheduler.set_share(share->floor + (now < share->lapses_at ? share->borrowed : 0));
    scheduler.set_route_count(registration.use_count() - 1);
  }

  // Returns a line for the log when saturation starts or ends.
  std::string update_saturation(base::Instant now) {
    if (now < next_saturation_check) return {};
    next_saturation_check = now + saturation_check_interval;
    if (const auto found = scheduler.find_saturation(now)) {
      const bool is_new = saturation.empty();
      saturation =
          fmt::format("requests are waiting, and slow operations of {} hold {} of max_concurrency = {}",
                      found->class_name.empty() ? "one route" : found->class_name, found->permit_count,
                      scheduler.ceiling());
      saturation_seen = now;
      return is_new ? saturation : "";
    }
    if (saturation.empty() || now - saturation_seen < saturation_memory) return {};
    saturation.clear();
    return "slow operations no longer fill max_concurrency";
  }

  void log_saturation(std::unique_lock<std::mutex> lock) {
    const std::string line = update_saturation(base::now());
    const auto level = saturation.empty() ? base::LogLevel::info : base::LogLevel::warning;
    lock.unlock();
    if (!line.empty()) base::log(level, "backend {}: {}", name, line);
  }

  const std::string name;
  const std::shared_ptr<void> registration = std::make_shared<char>();  // Each named lane holds a copy.
  base::Histogram waits;
  base::Histogram latencies;

  std::mutex mutex;  // Guards all below.
  policy::Scheduler scheduler;
  std::optional<Share> share;
  std::vector<policy::Waiting*> granted;  // Kept for its capacity.
  base::Instant tick_due = base::Instant::max();
  std::array<uint64_t, std::to_underlying(Refusal::closed) + 1> refusals{};
  std::array<uint64_t, std::to_underlying(Outcome::unreachable) + 1> outcomes{};
  std::string saturation;  // For health. Empty if there is none.
  base::Instant saturation_seen;
  base::Instant next_saturation_check;
  uint64_t batched = 0;
  uint64_t retries = 0;
  uint64_t retries_refused = 0;
};

// Waiters leave through `released`, since the last reference to one may take its lane and much else with it,
// and that must not happen under the lock.
void Budget::update(const auto& change) {
  Waiters released;
  const base::Instant now = base::now();
  const std::lock_guard lock(state_->mutex);
  change(now, released);
  dispatch(now, released);
}

Permit& Permit::operator=(Permit&& other) noexcept {
  if (this == &other) return *this;
  release();
  lane_ = std::move(other.lane_);
  operation_ = other.operation_;
  return *this;
}

void Permit::record(Outcome outcome, std::optional<base::Duration> latency) {
  if (!lane_) return;
  operation_.outcome = outcome;
  operation_.latency = latency ? *latency : base::now() - operation_.granted;
  if (!operation_.probe || outcome == Outcome::unused) return;
  Budget& budget = *lane_->budget_;
  budget.update([&](base::Instant now, Waiters&) {
    budget.state_->scheduler.end_probe(operation_, now, base::thread_random());
  });
}

void Permit::begin_response() {
  if (!lane_) return;
  Budget::State& state = *lane_->budget_->state_;
  const std::lock_guard lock(state.mutex);
  state.scheduler.begin_response(operation_);
}

void Permit::release() {
  const std::shared_ptr<Lane> lane = std::move(lane_);
  if (!lane) return;
  Budget::State& state = *lane->budget_->state_;
  if (operation_.outcome != Outcome::unused) state.latencies.record(operation_.latency);
  lane->budget_->update([&](base::Instant now, Waiters&) {
    ++state.outcomes[std::to_underlying(operation_.outcome)];
    state.scheduler.end(*lane, operation_, now, base::thread_random());
  });
}

bool Permit::is_recalled() const {
  if (!lane_) return false;
  Budget::State& state = *lane_->budget_->state_;
  const base::Instant now = base::now();
  const std::lock_guard lock(state.mutex);
  return state.share && now >= state.share->recalled_at && operation_.granted < state.share->lapses_at &&
         state.scheduler.in_use() > state.share->floor;
}

bool Ticket::withdraw() const {
  const std::shared_ptr<Waiter> waiter = waiter_.lock();
  if (!waiter || !waiter->lane_) return false;
  Budget& budget = *waiter->lane_->budget_;
  Waiters released;
  const std::lock_guard lock(budget.state_->mutex);
  if (!waiter->is_linked()) return false;
  budget.state_->scheduler.withdraw(*waiter, base::now());
  budget.refuse(*waiter, Refusal::withdrawn, released);
  return true;
}

Lane::Lane(std::shared_ptr<Budget> budget, BatchCallback on_batch,
           std::shared_ptr<policy::WorkClass> work_class)
    : policy::Lane(std::move(work_class)), budget_(std::move(budget)), on_batch_(std::move(on_batch)) {}

std::shared_ptr<Lane> Lane::make_sibling(BatchCallback on_batch) {
  return std::make_shared<Lane>(budget_, std::move(on_batch), shared.work_class);
}

std::optional<Permit> Lane::try_acquire(const RequestClass& request_class) {
  const base::Instant now = base::now();
  const std::lock_guard lock(budget_->state_->mutex);
  budget_->state_->update_scheduler(now);
  const auto operation = budget_->state_->scheduler.try_grant(*this, request_class, now);
  if (!operation) return std::nullopt;
  return budget_->make_permit(*this, *operation);
}

Ticket Lane::acquire(Priority priority, net::Loop& loop, Callback done, RequestClass request_class) {
  if (auto permit = try_acquire(request_class)) {
    done(std::move(*permit));
    return {};
  }
  const auto waiter = std::make_shared<SingleWaiter>(loop, std::move(done));
  waiter->request_class = std::move(request_class);
  std::optional<Refusal> refusal;
  budget_->update([&](base::Instant, Waiters&) { refusal = budget_->enqueue(*this, waiter, priority); });
  if (refusal) waiter->call(std::unexpected(*refusal));
  return Ticket(waiter);
}

void Lane::submit(const std::shared_ptr<Waiter>& waiter, Priority priority, net::Loop& loop) {
  const std::lock_guard lock(budget_->state_->mutex);
  if (const auto refusal = budget_->enqueue(*this, waiter, priority)) return waiter->refuse(*refusal);
  if (std::exchange(dispatch_due_, true)) return;
  loop.post([self = shared_from_this()] {
    self->budget_->update([&](base::Instant, Waiters&) { self->dispatch_due_ = false; });
  });
}

void Lane::put_back(const Waiters& waiters) {
  budget_->update([&](base::Instant now, Waiters&) {
    // Newest first, so that each is inserted at the head of its queue.
    std::for_each(waiters.rbegin(), waiters.rend(), [&](const std::shared_ptr<Waiter>& waiter) {
      if (const auto refusal = budget_->state_->scheduler.put_back(*this, *waiter, now)) {
        waiter->refuse(*refusal);
      } else {
        waiter->self_ = waiter;
      }
    });
  });
}

void Lane::set_batching(policy::Batching wanted) {
  const std::lock_guard lock(budget_->state_->mutex);
  batching = wanted;
}

Budget::Budget(const BudgetSettings& settings, std::string name)
    : state_(std::make_unique<State>(settings, std::move(name))) {}

Budget::~Budget() = default;

std::shared_ptr<Lane> Budget::make_lane(Lane::BatchCallback on_batch, std::string name) {
  const bool is_named = !name.empty();
  auto lane = std::make_shared<Lane>(shared_from_this(), std::move(on_batch),
                                     std::make_shared<policy::WorkClass>(std::move(name)));
  if (is_named) lane->registration_ = state_->registration;
  return lane;
}

bool Budget::try_retry() {
  const std::lock_guard lock(state_->mutex);
  const bool allowed = state_->scheduler.try_retry();
  ++(allowed ? state_->retries : state_->retries_refused);
  return allowed;
}

void Budget::configure(const BudgetSettings& settings) {
  update([&](base::Instant, Waiters&) { state_->scheduler.configure(settings); });
}

void Budget::set_share(const Share& share) {
  update([&](base::Instant, Waiters&) { state_->share = share; });
}

void Budget::set_rate_share(double fraction) {
  update([&](base::Instant, Waiters&) { state_->scheduler.set_rate_share(fraction); });
}

bool Budget::is_unresponsive() const {
  const std::lock_guard lock(state_->mutex);
  return state_->scheduler.is_unresponsive();
}

bool Budget::should_wait_for_recovery() const {
  const std::lock_guard lock(state_->mutex);
  return state_->scheduler.should_wait_for_recovery(base::now());
}

bool Budget::is_shared() const {
  const std::lock_guard lock(state_->mutex);
  return state_->share.has_value();
}

void Budget::close() {
  update([&](base::Instant now, Waiters& released) {
    state_->scheduler.close();
    for (const auto& [waiting, refusal] : state_->scheduler.tick(now)) refuse(*waiting, refusal, released);
  });
}

Permit Budget::make_permit(Lane& lane, const policy::Operation& operation) {
  Permit permit;
  permit.lane_ = lane.shared_from_this();
  permit.operation_ = operation;
  return permit;
}

std::optional<Refusal> Budget::enqueue(Lane& lane, const std::shared_ptr<Waiter>& waiter, Priority priority) {
  const auto refusal = state_->scheduler.enqueue(lane, *waiter, priority, base::now());
  if (refusal) {
    ++state_->refusals[std::to_underlying(*refusal)];
    return refusal;
  }
  waiter->lane_ = lane.shared_from_this();
  waiter->self_ = waiter;
  return std::nullopt;
}

void Budget::refuse(policy::Waiting& waiting, Refusal refusal, Waiters& released) {
  ++state_->refusals[std::to_underlying(refusal)];
  released.push_back(std::move(static_cast<Waiter&>(waiting).self_));
  released.back()->refuse(refusal);
}

void Budget::dispatch(base::Instant now, Waiters& released) {
  state_->update_scheduler(now);
  while (const auto operation = state_->scheduler.grant_next(now, state_->granted)) {
    Waiters waiters;
    waiters.reserve(operation->items);
    for (policy::Waiting* waiting : state_->granted) {
      waiters.push_back(std::move(static_cast<Waiter*>(waiting)->self_));
    }
    state_->granted.clear();
    state_->waits.record(std::max(now - waiters.front()->since, 0ns));
    if (waiters.size() > 1) state_->batched += waiters.size();

    auto& lane = static_cast<Lane&>(*waiters.front()->lane);
    if (lane.on_batch_) {
      // The batch may be done with on another thread before its callback has returned.
      released.push_back(waiters.front());
      lane.on_batch_(make_permit(lane, *operation), std::move(waiters));
    } else {
      released.push_back(std::move(waiters.front()));
      static_cast<SingleWaiter&>(*released.back()).post(make_permit(lane, *operation));
    }
  }
  schedule_tick(now);
}

void Budget::schedule_tick(base::Instant now) {
  if (state_->scheduler.waiting() == 0) return;
  const base::Instant due = state_->scheduler.next_tick(now);
  // A second timer is not worth so little.
  if (due + 1ms > state_->tick_due) return;
  state_->tick_due = due;
  run_later(due - now, [weak = weak_from_this(), due] {
    if (const auto self = weak.lock()) self->tick(due);
  });
}

void Budget::tick(base::Instant due) {
  update([&](base::Instant now, Waiters& released) {
    // An earlier tick has taken this one's place.
    if (due != state_->tick_due) return;
    state_->tick_due = base::Instant::max();
    dispatch(now, released);
    for (const auto& [waiting, refusal] : state_->scheduler.tick(now)) refuse(*waiting, refusal, released);
  });
  state_->log_saturation(std::unique_lock(state_->mutex));
}

Budget::Status Budget::status() const {
  const std::lock_guard lock(state_->mutex);
  const policy::Scheduler& scheduler = state_->scheduler;
  return {.ceiling = scheduler.ceiling(),
          .limit = scheduler.get_reported_limit(),
          .in_use = scheduler.in_use(),
          .peak_in_use = scheduler.peak_in_use(),
          .waiting = scheduler.blocked(),
          .circuit_open = scheduler.circuit_open(),
          .rate_limited = scheduler.rate_limited()};
}

void Budget::report(base::MetricGroup& group) const {
  const Status now = status();
  const auto level = [](size_t count) { return static_cast<double>(count); };
  group.gauge("max_concurrency", "The ceiling on operations at once.", level(now.ceiling))
      .gauge("limit", "The working limit on operations at once.", level(now.limit))
      .gauge("in_use", "Permits held now.", level(now.in_use))
      .gauge("peak_in_use", "The most permits ever held at once.", level(now.peak_in_use))
      .gauge("waiting", "Requests waiting for a permit.", level(now.waiting))
      .gauge("circuit_open", "1 while the backend is taken to be down.", now.circuit_open ? 1 : 0)
      .histogram("latency_seconds", "Time until the backend answered.", state_->latencies.snapshot())
      .histogram("wait_seconds", "Time that queued work waited for its permit.", state_->waits.snapshot());

  state_->log_saturation(std::unique_lock(state_->mutex));
  const std::lock_guard lock(state_->mutex);
  group.problem = now.circuit_open ? "it cannot be reached, and its circuit is open" : state_->saturation;
  const auto refused = [&](Refusal refusal) { return state_->refusals[std::to_underlying(refusal)]; };
  const auto ended = [&](Outcome outcome) { return state_->outcomes[std::to_underlying(outcome)]; };
  group.gauge("initial_limit", "Where the working limit starts.",
              level(state_->scheduler.get_initial_limit()));
  group.counter("batched", "Requests that shared a permit with others.", state_->batched)
      .counter("timeouts", "Operations that timed out.", ended(Outcome::timeout))
      .counter("overloads", "Operations that the backend refused as too much.", ended(Outcome::overload))
      .counter("broken", "Operations whose connection broke before their response ended.",
               ended(Outcome::broken))
      .counter("unreachable", "Operations that found no connection.", ended(Outcome::unreachable))
      .counter("expired", "Requests refused after waiting for max_wait.", refused(Refusal::waited_too_long))
      .counter("shed", "Requests refused at max_wait because newer ones went first.", refused(Refusal::shed))
      .counter("circuit_refusals", "Requests refused by the open circuit.", refused(Refusal::circuit_open))
      .counter("waiter_overflows", "Requests refused at max_waiters.", refused(Refusal::too_many_waiters))
      .counter("withdrawn", "Waiting work dropped because nobody wanted it.", refused(Refusal::withdrawn))
      .counter("retries", "Retries allowed.", state_->retries)
      .counter("retries_refused", "Retries that the retry budget refused.", state_->retries_refused);
}

}  // namespace stockade::backend
