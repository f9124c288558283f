#include "backend/http/http_backend.h"

namespace stockade::backend {
namespace {

constexpr base::Duration recall_interval = 500ms;

// Stands between a transfer and its sink, and holds the permit for as long as the service is at work.
class PermittedSink final : public net::ResponseSink, public std::enable_shared_from_this<PermittedSink> {
 public:
  PermittedSink(Permit permit, std::shared_ptr<net::ResponseSink> sink, base::Duration timeout,
                size_t base_path_size)
      : permit_(std::move(permit)),
        sink_(std::move(sink)),
        timeout_(timeout),
        base_path_size_(base_path_size),
        sent_at_(base::now()) {}

  ~PermittedSink() override {
    if (sink_) sink_->transfer = nullptr;
  }

  // A transfer that keeps moving has no deadline, so it could outlast a loan from other nodes.
  void watch_for_recall() {
    recall_timer_.emplace(*net::Loop::current(), [this] {
      if (!permit_ || transfer == nullptr) return;
      if (!permit_.is_recalled()) return recall_timer_->start(recall_interval);
      const auto self = shared_from_this();
      transfer->cancel();
      on_error({net::TransportError::broken, "its permit was borrowed, and Valkey has not renewed the loan"});
    });
    recall_timer_->start(recall_interval);
  }

  void on_interim(const net::ParsedHead& head) override {
    if (sink_) sink_->on_interim(head);
  }

  void on_head(const net::ParsedHead& head) override {
    if (!sink_) return transfer->cancel();
    const bool overloaded = head.status == 429 || head.status == 503;
    permit_.record(overloaded ? Outcome::overload : Outcome::ok, base::now() - sent_at_);
    permit_.begin_response();
    sink_->on_head(head);
    if (sink_->is_standing()) permit_.release();
  }

  void on_data(std::string_view piece) override {
    if (!sink_) return transfer->cancel();
    sink_->on_data(piece);
    if (sink_->is_standing()) permit_.release();
  }

  base::Duration on_overdue() override {
    if (!sink_ || !permit_) return 0s;
    permit_.record(Outcome::timeout);
    overdue_sink_ = detach();
    overdue_sink_->on_error(
        {net::TransportError::timed_out, "no answer within " + base::format_duration(timeout_)});
    return std::clamp<base::Duration>(timeout_, 5s, 30s);
  }

  void on_possible_truncation() override {
    if (sink_) sink_->on_possible_truncation();
  }

  bool should_resend(const net::TransportError& cause) override {
    // The budget must know of this failure before the sink asks it about the outage.
    if (cause.kind == net::TransportError::unreachable) {
      permit_.record(Outcome::unreachable);
      permit_.release();
    }
    return sink_ && sink_->should_resend(cause);
  }

  // An attempt that is retried on another address records no outcome, so one bad address lowers no limit.
  void on_resend(net::OutgoingRequest&& request, net::TransportError cause) override {
    permit_.release();
    if (request.target.starts_with('/')) request.target.erase(0, base_path_size_);
    detach()->on_resend(std::move(request), std::move(cause));
  }

  void on_end() override {
    permit_.release();
    if (sink_) detach()->on_end();
  }

  void on_error(net::TransportError error) override {
    if (!sink_) return;
    if (permit_)
      permit_.record(error.kind == net::TransportError::unreachable ? Outcome::unreachable : Outcome::broken);
    permit_.release();
    detach()->on_error(std::move(error));
  }

  void on_upgrade(const net::ParsedHead& head, net::UpgradedSocket&& upgraded) override {
    if (!sink_) return;
    permit_.record(Outcome::ok);
    permit_.release();
    detach()->on_upgrade(head, std::move(upgraded));
  }

 private:
  std::shared_ptr<net::ResponseSink> detach() {
    sink_->transfer = nullptr;
    return std::move(sink_);
  }

  Permit permit_;
  std::shared_ptr<net::ResponseSink> sink_;  // Null once it has had its last call.
  std::shared_ptr<net::ResponseSink> overdue_sink_;
  const base::Duration timeout_;
  const size_t base_path_size_;
  const base::Instant sent_at_;
  std::optional<net::Timer> recall_timer_;
};

}  // namespace

HttpBackend::HttpBackend(const BackendSettings& settings, std::shared_ptr<net::Destination> destination,
                         std::string base_path)
    : Backend(settings),
      destination_(std::move(destination)),
      base_path_(std::move(base_path)),
      health_(settings.health_check.empty() ? nullptr : std::make_shared<HealthChecker::Status>()) {}

void HttpBackend::configure(const BackendSettings& settings) {
  Backend::configure(settings);
  if (!health_) return;
  std::call_once(health_checker_started_, [&] {
    std::make_shared<HealthChecker>(destination_, budget().make_lane(), base_path_ + settings.health_check,
                                    health_)
        ->schedule_round(0s);
  });
}

void HttpBackend::report_details(base::MetricGroup& group) const {
  destination_->report(group);
  if (!health_) return;
  group.counter("health_check_failures", "Health checks that an address failed.", health_->failures.value());
  const std::lock_guard lock(health_->mutex);
  if (group.problem.empty()) group.problem = health_->problem;
}

void HttpBackend::send(net::HttpClient& client, Permit permit, net::OutgoingRequest&& request,
                       const std::shared_ptr<net::ResponseSink>& sink) {
  count_operations();
  request.timeout = timeout();
  if (!base_path_.empty() && request.target.starts_with('/')) request.target.insert(0, base_path_);
  const auto permitted =
      std::make_shared<PermittedSink>(std::move(permit), sink, request.timeout, base_path_.size());
  if (budget().is_shared()) permitted->watch_for_recall();
  client.send(std::move(request), permitted);
  sink->transfer = permitted->transfer;
}

// "OPTIONS *" asks about the server and names no resource, so it makes an application do nothing.
base::Result<> HttpBackend::check() {
  const auto answer = net::fetch_blocking(destination_, {.method = "OPTIONS", .target = "*", .timeout = 5s});
  if (!answer && answer.error().kind == net::TransportError::unreachable)
    return base::fail("{}", answer.error().message);
  return {};
}

base::Result<std::shared_ptr<HttpBackend>> make_http_backend(const BackendSettings& settings) {
  std::vector<base::Url> urls;
  for (const std::string& text : settings.urls) {
    auto url = base::parse_url(text);
    if (!url) return std::unexpected(url.error());
    if (!url->user.empty() || !url->password.empty() || !url->query.empty()) {
      return base::fail("an HTTP backend's URL cannot have a user, a password or a query");
    }
    if (url->path.ends_with('/')) url->path.pop_back();
    if (!urls.empty() && url->path != urls.front().path)
      return base::fail("all of a backend's URLs need the same path");
    urls.push_back(std::move(*url));
  }
  if (urls.empty()) return base::fail("an HTTP backend needs a URL");
  std::string base_path = urls.front().path;
  auto destination = net::Destination::make(std::move(urls), settings.tls,
                                            {.log_name = "backend " + settings.name,
                                             .connect_timeout = settings.connect_timeout,
                                             .max_private_connections = settings.max_private_connections});
  if (!destination) return std::unexpected(destination.error());
  return std::make_shared<HttpBackend>(settings, std::move(*destination), std::move(base_path));
}

}  // namespace stockade::backend
