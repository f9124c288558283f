#include "service/broker/broker.h"

#include "journal/sqlite_journal.h"
#include "service/broker/cluster/cluster_broker.h"
#include "service/broker/local_broker.h"

namespace stockade::service {
namespace {

constexpr std::string_view sqlite_scheme = "sqlite:";

}  // namespace

void Broker::send_one(std::string queue, const queue::Submission& submission, Done<Sent> done) {
  send({std::move(queue), {submission}},
       [done = std::move(done)](queue::Outcome<Outcomes<Sent>> outcomes) mutable {
         if (!outcomes) return done(std::unexpected(std::move(outcomes.error())));
         done(std::move(outcomes->front()));
       });
}

base::Result<> check_queue(std::string_view name, const queue::QueueSettings& settings) {
  for (const std::string_view named : {name, settings.dead_letter.empty() ? name : settings.dead_letter}) {
    if (queue::is_queue_name(named)) continue;
    return base::fail("\"{}\" cannot name a queue: use up to 80 letters, digits, hyphens and underscores",
                      base::printable(named.substr(0, 100)));
  }

  if (!settings.dead_letter.empty() &&
      queue::is_fifo_name(name) != queue::is_fifo_name(settings.dead_letter)) {
    return base::fail("a queue and its dead-letter queue must both end in .fifo, or neither");
  }
  return {};
}

base::Result<> check_broker_settings(const BrokerSettings& settings) {
  if (!settings.store.is_postgres() &&
      (!settings.store.url.starts_with(sqlite_scheme) || settings.store.url == sqlite_scheme)) {
    return base::fail("[store] url must be sqlite:FILE or postgres://...");
  }
  for (const auto& [name, queue] : settings.queues) {
    if (queue.dead_letter == name)
      return base::fail("[queues.{}] cannot be its own dead_letter", base::printable(name));
    if (auto sound = check_queue(name, queue); !sound) {
      return base::fail("[queues.{}] {}", base::printable(name), sound.error().message);
    }
  }
  return {};
}

base::Result<std::unique_ptr<Broker>> open_broker(const BrokerSettings& settings) {
  if (auto sound = check_broker_settings(settings); !sound) return std::unexpected(sound.error());
  if (settings.store.is_postgres()) return open_cluster_broker(settings);
  auto journal = journal::open_sqlite_journal(settings.store.url.substr(sqlite_scheme.size()));
  if (!journal) return std::unexpected(journal.error());
  return LocalBroker::open(settings, std::move(*journal));
}

}  // namespace stockade::service
