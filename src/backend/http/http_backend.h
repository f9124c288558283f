#pragma once

#include <memory>
#include <mutex>

#include "backend/backend.h"
#include "backend/http/health_checker.h"
#include "net/http_client.h"

namespace stockade::backend {

// An HTTP service, at one address or several. Connections belong to loops, so each user keeps a
// net::HttpClient for destination() on its own loop, and a request never changes thread.
class HttpBackend final : public Backend {
 public:
  HttpBackend(const BackendSettings& settings, std::shared_ptr<net::Destination> destination,
              std::string base_path);

  const std::shared_ptr<net::Destination>& destination() const { return destination_; }

  // Spends `permit` on one request, with this backend's timeout and below its URL's path.
  // A sink that times out is told at once, but it and the permit are held until the service answers or a
  // grace period ends. A standing stream or an upgraded connection returns its permit. So does a request
  // that the sink takes back to resend, which needs a new one.
  void send(net::HttpClient& client, Permit permit, net::OutgoingRequest&& request,
            const std::shared_ptr<net::ResponseSink>& sink);

  base::Result<> check() override;
  void configure(const BackendSettings& settings) override;

 private:
  void report_details(base::MetricGroup& group) const override;

  const std::shared_ptr<net::Destination> destination_;
  const std::string base_path_;
  const std::shared_ptr<HealthChecker::Status> health_;  // Null without `health_check`.
  std::once_flag health_checker_started_;
};

base::Result<std::shared_ptr<HttpBackend>> make_http_backend(const BackendSettings& settings);

}  // namespace stockade::backend
