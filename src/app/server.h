#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "app/config/config.h"
#include "app/listeners.h"
#include "app/serving_loops.h"
#include "backend/registry.h"
#include "base/metrics.h"
#include "net/loop.h"
#include "service/broker/broker.h"
#include "service/cluster/shared_reads.h"
#include "service/drain/drains.h"
#include "service/gateway/gateway.h"
#include "service/sqs/sqs.h"

namespace stockade::service {
class DrainApi;
}

namespace stockade::app {

// A running Stockade: its loops and every component. Used from one thread outside the loops, except report().
class Server {
 public:
  static base::Result<std::unique_ptr<Server>> start(Config config);
  ~Server();

  // Takes all of `next`, or none of it. A file that could not be read counts as a refused reload.
  base::Result<> reload(base::Result<Config> next);

  // Stops taking work, and waits for what is in hand until the configured timeout.
  void shut_down();

  // Of "gateway", "sqs" or "admin"; empty if it is not listening.
  std::string url(std::string_view listener) const { return listeners_.url(listener); }

  // From any thread.
  base::Report report() const;

 private:
  explicit Server(Config config);

  base::Result<> start_components();
  base::Result<> start_queues();
  base::Result<> start_gateway();
  base::Result<> start_drains();
  base::Result<> open_gateway(const gateway::GatewaySettings& settings);
  base::Result<> open_listeners();
  base::Result<> switch_to(Config next);

  Config config_;
  std::atomic<bool> reload_refused_ = false;
  ServingLoops loops_;
  net::Loops admin_loops_;  // Only one.

  // Components, in starting order: each may use those above it, and is destroyed before them.
  backend::Registry backends_;
  std::unique_ptr<cluster::SharedReads> shared_reads_;  // Null without a Valkey.
  std::unique_ptr<service::Broker> broker_;  // Null, like sqs_ and drains_, unless Config::has_queues.
  std::unique_ptr<service::SqsService> sqs_;
  std::unique_ptr<gateway::Gateway> gateway_;
  std::unique_ptr<drain::Drains> drains_;
  std::shared_ptr<service::DrainApi> drain_api_;  // Released on the admin's loop.

  Listeners listeners_;
  std::unique_ptr<service::Admin> admin_;  // Last, because it reports on all the others.
};

// Lets this process open as many sockets as its hard limit allows, and returns that number.
size_t raise_descriptor_limit();

}  // namespace stockade::app
