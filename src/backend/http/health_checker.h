#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "backend/budget.h"
#include "net/http_client.h"

namespace stockade::backend {

// Requests `health_check` from each address in turn, on the background loop, and tells the destination the
// results. Each request takes a permit, so the budget covers it.
class HealthChecker : public std::enable_shared_from_this<HealthChecker> {
 public:
  // What the checker shares with its backend. It stops when the backend releases this.
  struct Status {
    std::mutex mutex;
    std::string problem;  // Guarded by mutex. Empty unless every address failed the last round.
    base::Counter failures;
  };

  HealthChecker(std::shared_ptr<net::Destination> destination, std::shared_ptr<Lane> lane, std::string target,
                std::weak_ptr<Status> status);

  // From any thread.
  void schedule_round(base::Duration delay);

 private:
  void start_round();
  void check_next_server();
  void send_check(Permit permit);
  void record_check(std::optional<std::string> failure);

  const std::shared_ptr<net::Destination> destination_;
  const std::shared_ptr<Lane> lane_;
  const std::string target_;
  const std::weak_ptr<Status> status_;

  std::optional<net::HttpClient> client_;
  std::vector<net::Destination::ServerRef> pending_servers_;
  bool has_any_passed_ = false;
};

}  // namespace stockade::backend
