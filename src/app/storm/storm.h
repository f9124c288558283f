#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "app/storm/latencies.h"
#include "base/error.h"
#include "net/http_client.h"

namespace stockade::app {

// A herd. It ends after `requests` or `duration`, whichever comes first.
struct StormPlan {
  // Each "{key}" in its target, headers and body counts from `first_key` through `keys` values, over and
  // over.
  net::OutgoingRequest request;
  uint64_t first_key = 1;
  uint64_t keys = UINT64_MAX;

  // The most requests in progress, each on a connection of its own.
  size_t clients = 1;
  uint64_t requests = 1;
  base::Duration duration = 1min;
  // Requests a second, sent whether or not earlier ones are answered. With 0, every client starts at once,
  // and asks again when it has an answer.
  double rate = 0;
  // Whether a rejected client tries again at once, until the request's timeout.
  bool retry = false;
  size_t threads = 1;
  bool imitates_browsers = false;  // Each request comes from a different visitor. See browsers.h.
};

// A server saying "not now", which is what it should do with more than it can bear.
constexpr bool is_rejection(int status) { return status == 429 || status == 503; }

struct StormResult {
  Latencies answered;  // 2xx and 3xx, from the first try.
  Latencies rejected;  // For each try.
  std::map<int, uint64_t> statuses;
  std::map<std::string, uint64_t> failures;  // Requests that got no status, by cause.
  uint64_t sent = 0;                         // Not counting retries.
  uint64_t skipped = 0;                      // Due while every client was busy.
  base::Duration elapsed{};

  uint64_t errors() const;  // Any other status.
  uint64_t failed() const;
};

class StormWorker;

// Runs a plan on threads of its own. Destruction abandons what is in progress.
class Storm {
 public:
  Storm(const std::shared_ptr<net::Destination>& destination, StormPlan plan);
  ~Storm();

  bool finished() const;
  // Sends nothing more, and abandons the requests that are out.
  void stop();
  // So far.
  StormResult result() const;

 private:
  const StormPlan plan_;
  std::vector<std::unique_ptr<StormWorker>> workers_;
};

}  // namespace stockade::app
