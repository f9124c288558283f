#include "app/server.h"

#include <sys/resource.h>

#include <thread>

#include "base/log.h"
#include "service/admin/drain_api.h"
#include "service/admin/gateway_api.h"
#include "service/admin/queue_api.h"
#include "service/admin/store_api.h"

namespace stockade::app {
namespace {

bool wait_until(base::Instant deadline, const std::function<bool()>& done) {
  while (!done()) {
    if (base::now() >= deadline) return false;
    std::this_thread::sleep_for(5ms);
  }
  return true;
}

}  // namespace

size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

Server::Server(Config config)
    : config_(std::move(config)), loops_(config_.process.threads, available_cores()) {
  admin_loops_.push_back(std::make_unique<net::Loop>("admin"));
  admin_ =
      std::make_unique<service::Admin>(config_.admin, *admin_loops_.front(), [this] { return report(); });
}

Server::~Server() {
  listeners_.close_all();
  admin_loops_.front()->run_and_wait([this] { drain_api_.reset(); });
}

base::Result<std::unique_ptr<Server>> Server::start(Config config) {
  raise_descriptor_limit();
  std::unique_ptr<Server> server(new Server(std::move(config)));
  if (auto started = server->start_components(); !started) return std::unexpected(started.error());
  if (auto opened = server->open_listeners(); !opened) return std::unexpected(opened.error());
  server->admin_->start();
  return server;
}

base::Result<> Server::start_components() {
  auto backends = backends_.prepare(config_.backends);
  if (!backends) return std::unexpected(backends.error());
  backends_.apply(*backends);
  if (config_.cluster.valkey) {
    shared_reads_ = std::make_unique<cluster::SharedReads>(config_.cluster);
    shared_reads_->apply(config_.backends, *backends);
  }
  if (!config_.has_queues) return start_gateway();
  if (auto started = start_queues(); !started) return started;
  if (auto started = start_gateway(); !started) return started;
  return start_drains();
}

base::Result<> Server::start_queues() {
  auto broker = service::open_broker(config_.broker);
  if (!broker) return std::unexpected(broker.error());
  broker_ = std::move(*broker);
  service::add_store_api(*admin_, *broker_);
  sqs_ = std::make_unique<service::SqsService>(config_.sqs, *broker_, loops_.all());
  return {};
}

base::Result<> Server::start_gateway() {
  gateway_ = std::make_unique<gateway::Gateway>(loops_.all(), broker_.get(),
                                                shared_reads_ ? shared_reads_->peers() : nullptr);
  service::add_gateway_api(*admin_, *gateway_);
  auto routes = gateway_->prepare(config_.gateway, backends_.current());
  if (!routes) return std::unexpected(routes.error());
  gateway_->apply(std::move(*routes));
  if (shared_reads_) {
    shared_reads_->attach(*gateway_);
    shared_reads_->await_contact();
  }
  return {};
}

base::Result<> Server::start_drains() {
  if (auto sound = drain::Drains::check(config_.drains); !sound) return sound;
  drains_ = std::make_unique<drain::Drains>(loops_.for_drains(), *broker_,
                                            [this](auto purges) { gateway_->purge(purges); });
  drains_->apply(config_.drains, backends_.current());
  drain_api_ = std::make_shared<service::DrainApi>(*admin_loops_.front(), *drains_);
  service::add_queue_api(*admin_, *broker_, drain_api_);
  return {};
}

// The port opens with the first route, so that a server of queues alone does not take it.
base::Result<> Server::open_gateway(const gateway::GatewaySettings& settings) {
  if (settings.routes.empty() || !url("gateway").empty()) return {};
  return listeners_.open("gateway", settings.listener, loops_.all(), *gateway_);
}

base::Result<> Server::open_listeners() {
  if (auto opened = open_gateway(config_.gateway); !opened) return opened;
  if (sqs_) {
    if (auto opened = listeners_.open("sqs", config_.sqs.listener, loops_.for_sqs(), *sqs_); !opened)
      return opened;
  }
  return listeners_.open("admin", config_.admin.listener, admin_loops_, *admin_);
}

base::Result<> Server::reload(base::Result<Config> next) {
  base::Result<> taken = next ? switch_to(std::move(*next)) : std::unexpected(next.error());
  reload_refused_ = !taken;
  return taken;
}

base::Result<> Server::switch_to(Config next) {
  base::invariant(config_.has_queues && next.has_queues, "only a file is reloaded, and a file has queues");

  // All that can fail comes first.
  if (next.process.threads != config_.process.threads)
    return base::fail("[gateway] changing threads takes a restart");
  if (next.cluster != config_.cluster) return base::fail("changing [cluster] takes a restart");
  if (auto same = listeners_.check_unchanged("admin", next.admin.listener); !same) return same;
  if (auto same = listeners_.check_unchanged("sqs", next.sqs.listener); !same) return same;
  if (auto same = listeners_.check_unchanged("gateway", next.gateway.listener); !same) return same;
  if (auto sound = broker_->check(next.broker); !sound) return sound;
  if (auto sound = drain::Drains::check(next.drains); !sound) return sound;
  if (auto readable = listeners_.check_certificates(); !readable) return readable;

  auto backends = backends_.prepare(next.backends);
  if (!backends) return std::unexpected(backends.error());
  auto routes = gateway_->prepare(next.gateway, *backends);
  if (!routes) return std::unexpected(routes.error());
  if (auto opened = open_gateway(next.gateway); !opened) return opened;

  // Nothing below fails.
  backends_.apply(*backends);
  if (shared_reads_) shared_reads_->apply(next.backends, *backends);
  broker_->apply(next.broker);
  gateway_->apply(std::move(*routes));
  if (shared_reads_) shared_reads_->attach(*gateway_);
  drains_->apply(next.drains, *backends);
  sqs_->configure(next.sqs);
  admin_->configure(next.admin);
  listeners_.reload_certificates();
  base::configure_log(next.process.log_level, next.process.log_format);
  config_ = std::move(next);
  return {};
}

void Server::shut_down() {
  const base::Instant deadline = base::now() + config_.process.shutdown_timeout;
  admin_->begin_shutdown();
  listeners_.begin_shutdown("gateway");
  listeners_.begin_shutdown("sqs");
  if (broker_) {
    drains_->begin_shutdown();
    broker_->begin_shutdown();
  }

  const auto open = [&] {
    return listeners_.connection_count("gateway") + listeners_.connection_count("sqs");
  };
  if (!wait_until(deadline, [&] { return open() == 0; }))
    base::log(base::LogLevel::warning, "closing {} connections that are still busy", open());
  if (!wait_until(deadline, [&] { return !drains_ || drains_->finished(); }))
    base::log(base::LogLevel::warning,
              "leaving drains' unfinished messages to come back when their leases end");
}

base::Report Server::report() const {
  base::Report report;
  report.add("configuration")
      .gauge("reload_refused", "1 if the last reload was refused, so that the file is not what runs.",
             reload_refused_ ? 1 : 0);
  listeners_.report(report);
  gateway_->report(report);
  backends_.report(report);
  if (shared_reads_) shared_reads_->report(report);
  if (broker_) {
    broker_->report(report);
    sqs_->report(report);
    drains_->report(report);
  }
  return report;
}

}  // namespace stockade::app
