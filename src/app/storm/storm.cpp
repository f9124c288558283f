#include "app/storm/storm.h"

#include <atomic>

#include "app/storm/browsers.h"

namespace stockade::app {
namespace {

constexpr size_t max_failure_causes = 16;
// How late a timer may fire through no fault of the server's.
constexpr base::Duration timer_resolution = 1ms;

void fill_in_key(std::string& text, std::string_view key) {
  constexpr std::string_view placeholder = "{key}";
  for (size_t at = text.find(placeholder); at != text.npos; at = text.find(placeholder, at))
    text.replace(at, placeholder.size(), key);
}

using StatusOrError = std::expected<int, net::TransportError>;

// Reads a response to its end and keeps only the status, so that memory does not depend on the bodies.
class StatusSink final : public net::ResponseSink {
 public:
  StatusSink(base::Instant deadline, std::move_only_function<void(const StatusOrError&)> done)
      : deadline_(deadline), done_(std::move(done)) {}

  void on_head(const net::ParsedHead& head) override { status_ = head.status; }
  void on_data(std::string_view /*piece*/) override {
    if (net::Loop::current()->now() < deadline_) return;
    transfer->cancel();
    on_error({.kind = net::TransportError::timed_out});
  }
  void on_end() override { done_(status_); }
  void on_error(net::TransportError error) override { done_(std::unexpected(std::move(error))); }

 private:
  const base::Instant deadline_;
  std::move_only_function<void(const StatusOrError&)> done_;
  int status_ = 0;
};

}  // namespace

// One thread's share of a storm: requests `index`, `index + threads`, and so on.
class StormWorker {
 public:
  StormWorker(const StormPlan& plan, size_t index)
      : plan_(plan), next_(index), idle_clients_((plan.clients + plan.threads - 1 - index) / plan.threads) {}

  ~StormWorker() { stop(); }

  void stop() {
    loop_.run_and_wait([this] {
      pacer_.reset();
      client_.reset();
    });
  }

  void start(std::shared_ptr<net::Destination> destination, base::Instant started) {
    loop_.post([this, destination = std::move(destination), started] {
      started_ = started;
      client_.emplace(loop_, destination);
      pacer_.emplace(loop_, [this] { advance(); });
      advance();
    });
  }

  bool finished() const { return finished_; }

  void add_to(StormResult& total) {
    loop_.run_and_wait([&] {
      total.answered.merge(result_.answered);
      total.rejected.merge(result_.rejected);
      for (const auto& [status, count] : result_.statuses) total.statuses[status] += count;
      for (const auto& [cause, count] : result_.failures) total.failures[cause] += count;
      total.sent += result_.sent;
      total.skipped += result_.skipped;
      total.elapsed = std::max(total.elapsed, finished_ ? result_.elapsed : base::now() - started_);
    });
  }

 private:
  base::Instant due_time() const {
    return started_ + base::from_seconds(static_cast<double>(next_) / plan_.rate);
  }

  bool has_more(base::Instant now) const {
    if (next_ >= plan_.requests) return false;
    return plan_.rate > 0 ? static_cast<double>(next_) < plan_.rate * base::to_seconds(plan_.duration)
                          : now - started_ < plan_.duration;
  }

  void advance() {
    base::Instant now = base::now();
    for (; has_more(now); next_ += plan_.threads, now = base::now()) {
      if (plan_.rate == 0) {
        if (idle_clients_ == 0) return;
        begin(now);
      } else if (due_time() > now) {
        if (!pacer_->pending()) pacer_->start(due_time() - now);
        return;
      } else if (idle_clients_ > 0) {
        // Timed from when it was due, so that a stall here or there cannot hide the delay it causes.
        begin(std::min(now, due_time() + timer_resolution));
      } else {
        ++result_.skipped;
      }
    }
    if (in_progress_ > 0) return;
    result_.elapsed = now - started_;
    finished_ = true;
  }

  void begin(base::Instant asked) {
    --idle_clients_;
    ++in_progress_;
    ++result_.sent;
    attempt(next_, asked, asked);
  }

  void attempt(uint64_t request_index, base::Instant asked, base::Instant tried) {
    net::OutgoingRequest request = plan_.request;
    for (std::string* part : {&request.target, &request.headers, &request.body})
      fill_in_key(*part, std::to_string(plan_.first_key + request_index % plan_.keys));
    if (plan_.imitates_browsers) imitate_browser(request_index, request);
    request.timeout -= tried - asked;
    const auto done = [this, request_index, asked, tried](const StatusOrError& outcome) {
      const base::Instant now = base::now();
      const bool was_rejected = tally(outcome, now - asked, now - tried);
      if (was_rejected && plan_.retry && now - asked < plan_.request.timeout)
        return attempt(request_index, asked, now);
      ++idle_clients_;
      --in_progress_;
      advance();
    };
    client_->send(std::move(request), std::make_shared<StatusSink>(asked + plan_.request.timeout, done));
  }

  // Returns whether the outcome is a rejection.
  bool tally(const StatusOrError& outcome, base::Duration since_asked, base::Duration since_tried) {
    if (!outcome) {
      const std::string cause =
          outcome.error().kind == net::TransportError::timed_out ? "timed out" : outcome.error().message;
      const bool listed = result_.failures.size() < max_failure_causes || result_.failures.contains(cause);
      ++result_.failures[listed ? cause : "other"];
      return false;
    }
    ++result_.statuses[*outcome];
    const bool rejected = is_rejection(*outcome);
    if (rejected) result_.rejected.record(since_tried);
    if (*outcome < 400) result_.answered.record(since_asked);
    return rejected;
  }

  const StormPlan& plan_;
  std::atomic<bool> finished_ = false;

  // These belong to the loop.
  uint64_t next_;
  size_t idle_clients_;
  size_t in_progress_ = 0;
  base::Instant started_;
  StormResult result_;
  std::optional<net::HttpClient> client_;
  std::optional<net::Timer> pacer_;

  net::Loop loop_{"storm"};
};

uint64_t StormResult::errors() const {
  uint64_t responses = 0;
  for (const auto& [status, count] : statuses) responses += count;
  return responses - answered.count() - rejected.count();
}

uint64_t StormResult::failed() const {
  uint64_t total = 0;
  for (const auto& [cause, count] : failures) total += count;
  return total;
}

Storm::Storm(const std::shared_ptr<net::Destination>& destination, StormPlan plan) : plan_(std::move(plan)) {
  base::invariant(plan_.threads >= 1 && plan_.threads <= plan_.clients,
                  "each thread of a storm has a client");
  for (size_t i = 0; i < plan_.threads; ++i) workers_.push_back(std::make_unique<StormWorker>(plan_, i));
  const base::Instant started = base::now();
  for (const auto& worker : workers_) worker->start(destination, started);
}

Storm::~Storm() = default;

bool Storm::finished() const { return std::ranges::all_of(workers_, &StormWorker::finished); }

void Storm::stop() {
  for (const auto& worker : workers_) worker->stop();
}

StormResult Storm::result() const {
  StormResult total;
  for (const auto& worker : workers_) worker->add_to(total);
  return total;
}

}  // namespace stockade::app
