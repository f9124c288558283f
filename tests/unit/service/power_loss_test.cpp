// The real broker on real SQLite, through power cuts, a full disk and failing syncs.
// STOCKADE_POWER_SEEDS sets how many stores are tried, each for several cuts.

#include <set>

#include "base/log.h"
#include "journal/sqlite_journal.h"
#include "service/broker/local_broker.h"
#include "unit/queue/stored_queue.h"
#include "unit/service/broker_calls.h"
#include "unit/service/faulty_disk.h"

namespace stockade::service {
namespace {

class PowerTrial {
 public:
  PowerTrial(uint64_t seed, bool ignores_syncs) : random_(seed), disk_(seed, ignores_syncs) {
    settings_.declare_drained("jobs");
    settings_.store.cache_bytes = 0;
  }

  // Returns the first broken promise, or nothing.
  std::string run() {
    for (int cut = 0; cut < 6; ++cut) {
      if (std::string broken = open_and_check(); !broken.empty()) return broken;
      disk_.plan(static_cast<FaultyDisk::Fault>(random_.below(3)), static_cast<int64_t>(random_.below(400)));
      for (int round = 0; round < 10 && disk_.has_power(); ++round) work();
      // Otherwise the fault may meet the checkpoint that closing makes.
      if (random_.below(3) != 0) disk_.cut_power();
      broker_.reset();
      disk_.power_on();
    }
    return open_and_check();
  }

 private:
  std::string open_and_check() {
    auto journal = journal::open_sqlite_journal(folder_ / "store.db", FaultyDisk::name);
    if (!journal) return journal.error().message;
    auto broker = LocalBroker::open(settings_, std::move(*journal));
    if (!broker) return broker.error().message;
    broker_ = std::move(*broker);

    std::set<std::string> stored;
    for (const char* queue : {"jobs", "jobs-dlq"}) {
      const auto messages = start_call(*broker_, &Broker::peek, {queue, 0, SIZE_MAX, SIZE_MAX}).get();
      if (!messages) return messages.error().message;
      for (const queue::Message& message : *messages) {
        const std::string body(message.content.body);
        if (!stored.insert(body).second) return "a message was copied";
        if (deleted_.contains(body)) return "a deleted message came back";
        if (dead_.contains(body) && message.content.cause.empty()) return "a dead letter came back";
      }
    }
    return std::ranges::includes(stored, kept_) ? "" : "an acknowledged message was lost";
  }

  void work() {
    std::vector<std::pair<std::string, std::future<queue::Outcome<Outcomes<Sent>>>>> sends;
    for (uint64_t left = 1 + random_.below(6); left > 0; --left) {
      const std::string body = std::to_string(random_.next()) + std::string(random_.below(9000), 'x');
      sends.emplace_back(body, start_call(*broker_, &Broker::send, {"jobs", {{{body}}}}));
    }
    for (auto& [body, sent] : sends) {
      if (sent.get()) kept_.insert(body);
    }
    const auto leased =
        start_call(*broker_, &Broker::receive, {.queue = "jobs", .max_messages = 3, .managed = true}).get();
    // The broker is reading its store again.
    if (!leased && disk_.has_power()) std::this_thread::sleep_for(100ms);
    for (const queue::Message& message : leased.value_or(Broker::Messages{})) {
      const std::string body(message.content.body);
      if (random_.below(3) == 0) {
        const auto moved =
            start_call(*broker_, &Broker::dead_letter, {"jobs", {{message.receipt, "bad"}}}).get();
        if (moved && moved->front()) dead_.insert(body);
      } else {
        kept_.erase(body);
        if (start_call(*broker_, &Broker::remove, {"jobs", {message.receipt}}).get()) deleted_.insert(body);
      }
    }
  }

  base::Random random_;
  StoreFolder folder_;
  FaultyDisk disk_;
  BrokerSettings settings_;
  std::unique_ptr<Broker> broker_;
  std::set<std::string> kept_;  // Acknowledged, with no delete ever asked for.
  std::set<std::string> dead_;
  std::set<std::string> deleted_;
};

class PowerLoss : public testing::Test {
 protected:
  PowerLoss() { base::configure_log(base::LogLevel::off, base::LogFormat::text); }
  ~PowerLoss() override { base::configure_log(base::LogLevel::info, base::LogFormat::text); }
};

TEST_F(PowerLoss, TakesNothingThatWasAcknowledged) {
  const uint64_t seeds = queue::count_from_environment("STOCKADE_POWER_SEEDS", 4);
  for (uint64_t seed = 1; seed <= seeds; ++seed)
    ASSERT_EQ(PowerTrial(seed, false).run(), "") << "seed " << seed;
}

TEST_F(PowerLoss, IsNoticedWhenSyncsDoNothing) { EXPECT_NE(PowerTrial(1, true).run(), ""); }

}  // namespace
}  // namespace stockade::service
