#pragma once

#include <memory>
#include <mutex>

#include "service/broker/broker.h"
#include "service/sqs/settings.h"

namespace stockade::service {

namespace sqs {
struct Shared;
}

// Serves the Amazon SQS API over the broker's queues. Destroy it before the broker, from outside the loops.
class SqsService final : public net::Handler {
 public:
  SqsService(SqsSettings settings, Broker& broker, const net::Loops& loops);
  ~SqsService() override;

  // For a reload. Requests in progress finish under the settings that they began with.
  void configure(SqsSettings settings);
  void report(base::Report& report) const;

  void handle(net::Exchange exchange) override;
  uint64_t admit_body(net::Exchange& exchange) override;
  void refuse(net::Exchange exchange, int status, std::string_view reason) override;

 private:
  std::shared_ptr<const SqsSettings> settings() const;

  const net::Loops& loops_;
  const std::shared_ptr<sqs::Shared> shared_;

  mutable std::mutex mutex_;
  std::shared_ptr<const SqsSettings> settings_;  // Guarded by mutex_.
};

}  // namespace stockade::service
