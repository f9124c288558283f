#include "backend/http/health_checker.h"

#include "backend/background.h"

namespace stockade::backend {
namespace {

constexpr base::Duration health_check_interval = 1s;
constexpr base::Duration health_check_timeout = 2s;

// Reports the status and reads no body, which could be endless.
class StatusSink final : public net::ResponseSink {
 public:
  using Callback = std::move_only_function<void(std::optional<std::string> failure)>;

  explicit StatusSink(Callback done) : done_(std::move(done)) {}

  void on_head(const net::ParsedHead& head) override {
    std::optional<std::string> failure;
    if (head.status >= 400) failure = fmt::format("it answered {}", head.status);
    transfer->cancel();
    done_(std::move(failure));
  }
  void on_data(std::string_view /*piece*/) override {}
  void on_end() override {}
  void on_error(net::TransportError error) override { done_(std::move(error.message)); }

 private:
  Callback done_;
};

}  // namespace

HealthChecker::HealthChecker(std::shared_ptr<net::Destination> destination, std::shared_ptr<Lane> lane,
                             std::string target, std::weak_ptr<Status> status)
    : destination_(std::move(destination)),
      lane_(std::move(lane)),
      target_(std::move(target)),
      status_(std::move(status)) {}

void HealthChecker::schedule_round(base::Duration delay) {
  run_later(delay, [self = shared_from_this()] { self->start_round(); });
}

void HealthChecker::start_round() {
  // The client is destroyed here, on its loop, whichever thread releases the checker last.
  if (status_.expired()) return client_.reset();
  if (!client_) client_.emplace(background_loop(), destination_);
  pending_servers_ = destination_->get_servers(base::now());
  has_any_passed_ = false;
  check_next_server();
}

void HealthChecker::check_next_server() {
  if (pending_servers_.empty() || status_.expired()) return schedule_round(health_check_interval);
  lane_->acquire(Priority::refresh, background_loop(), [self = shared_from_this()](Grant grant) {
    if (!grant) return self->schedule_round(health_check_interval);
    self->send_check(std::move(*grant));
  });
}

// The permit records no outcome: one address's health says nothing of the backend's capacity.
void HealthChecker::send_check(Permit permit) {
  auto done = [self = shared_from_this(),
               permit = std::move(permit)](std::optional<std::string> failure) mutable {
    permit.release();
    self->record_check(std::move(failure));
  };
  client_->send({.target = target_,
                 .headers = "User-Agent: stockade-health-check\r\nConnection: close\r\n",
                 .timeout = health_check_timeout,
                 .only_server = pending_servers_.back()},
                std::make_shared<StatusSink>(std::move(done)));
}

void HealthChecker::record_check(std::optional<std::string> failure) {
  using Result = net::LoadBalancer::Result;
  destination_->record_observation(pending_servers_.back(),
                                   {failure ? Result::failed_check : Result::passed_check}, base::now());
  pending_servers_.pop_back();
  has_any_passed_ |= !failure;
  if (const auto status = status_.lock()) {
    if (failure) status->failures.add();
    const std::lock_guard lock(status->mutex);
    if (has_any_passed_) {
      status->problem.clear();
    } else if (pending_servers_.empty()) {
      status->problem = "no address passes health_check: " + *failure;
    }
  }
  check_next_server();
}

}  // namespace stockade::backend
