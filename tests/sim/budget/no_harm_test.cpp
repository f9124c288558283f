#include <gtest/gtest.h>

#include "sim/budget/traffic_model.h"
#include "unit/queue/stored_queue.h"

namespace stockade::sim {
namespace {

using base::Duration;
using policy::Outcome;

TrafficModel make_default_model(uint64_t seed = 7) {
  return TrafficModel(TrafficModel::make_discovered_settings(), seed);
}

TEST(NoHarm, AnOriginWithoutALimitServesEveryRequest) {
  const std::vector<std::pair<Duration, double>> loads{{20ms, 5000}, {200ms, 200}, {1s, 500}, {3s, 100}};
  for (const auto& [latency, rate] : loads) {
    TrafficModel model = make_default_model();
    auto& users = model.add_path({.work = make_constant(latency), .rate = rate, .client_count = 1000});
    model.run(15s);
    EXPECT_TRUE(users.refusals.empty()) << base::format_duration(latency);
    EXPECT_EQ(model.scheduler.waiting(), 0U) << base::format_duration(latency);
  }
}

TEST(NoHarm, AnOriginThatBecomesSlowerStillServesEveryRequest) {
  const std::vector<std::pair<Duration, Duration>> changes{{2ms, 200ms}, {200ms, 450ms}, {200ms, 2s}};
  for (const auto& [before, after] : changes) {
    TrafficModel model = make_default_model();
    auto& users = model.add_path({.work = make_constant(before), .rate = 200, .client_count = 1000});
    model.run(5s);
    users.work = make_constant(after);
    model.run(20s);
    EXPECT_TRUE(users.refusals.empty()) << base::format_duration(after);
    EXPECT_EQ(model.scheduler.waiting(), 0U) << base::format_duration(after);
  }
}

TEST(NoHarm, AStatedLimitIsKeptWhenTheWorkItselfBecomesSlower) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(2ms), .rate = 100});
  model.run(2s);
  route.work = make_constant(50ms);
  route.rate = 0;
  model.send_burst(route, 1800);
  model.run(11s);
  EXPECT_TRUE(route.refusals.empty());
  EXPECT_EQ(model.scheduler.limit(), 10U);
}

TEST(NoHarm, LongPollsLeaveRoomForPages) {
  for (const size_t tab_count : {30, 400}) {
    TrafficModel model = make_default_model();
    auto& tabs = model.add_path({.work = make_constant(25s), .repeats = true, .client_count = tab_count});
    model.send_burst(tabs, tab_count);
    auto& pages =
        model.add_path({.work = make_exponential(20ms), .rate = 20, .client_count = 50, .path_count = 9});
    model.run(80s);
    EXPECT_TRUE(tabs.refusals.empty() && pages.refusals.empty());
    EXPECT_EQ(tabs.served_count, 3 * tab_count);
    EXPECT_LT(pages.max_wait, 500ms);
  }
}

TEST(NoHarm, ThirtyLongPollsNeedNoOtherTraffic) {
  TrafficModel model = make_default_model();
  auto& tabs = model.add_path({.work = make_constant(25s), .repeats = true});
  model.send_burst(tabs, 30);
  model.run(60s);
  EXPECT_EQ(tabs.served_count, 60U);
  EXPECT_LT(tabs.max_wait, 1s);
}

TEST(NoHarm, SlowDownloadsNeedNoOtherTraffic) {
  TrafficModel model = make_default_model();
  auto& downloads = model.add_path({.work = make_constant(20s), .streams = true});
  for (const size_t count : {80, 500}) {
    downloads.reset_counts();
    model.send_burst(downloads, count);
    model.run(30s);
    EXPECT_EQ(downloads.served_count, count);
  }
}

TEST(NoHarm, LongPollsThatFillAStatedCeilingAreNamedAndPagesGoOn) {
  TrafficModel model({});
  auto& pages = model.add_path({.work = make_constant(20ms), .rate = 20});
  model.run(1s);
  EXPECT_FALSE(model.scheduler.find_saturation(model.now));
  model.send_burst(model.add_path({.work = make_constant(25s), .repeats = true}), 30);
  model.run(5s);
  EXPECT_EQ(model.scheduler.find_saturation(model.now).value().class_name, "/1/0");
  model.run(40s);
  EXPECT_TRUE(pages.refusals.empty());
  EXPECT_LT(pages.max_wait, 100ms);
}

TEST(NoHarm, AHeavyTailUnderAStatedCeilingRefusesNobody) {
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    TrafficModel model({}, seed);
    auto& users = model.add_path({.work = make_bimodal(10ms, 3s, 0.03), .rate = 70});
    model.run(60s);
    EXPECT_TRUE(users.refusals.empty()) << seed;
  }
}

TEST(NoHarm, MixedLatenciesAtHalfLoadLeaveTheLimitAlone) {
  TrafficModel model({});
  auto& quick = model.add_route({.work = make_constant(2ms), .rate = 500});
  auto& slow = model.add_route({.work = make_constant(200ms), .rate = 10});
  auto& mixed = model.add_route({.work = make_bimodal(2ms, 200ms, 0.2), .rate = 50});
  model.run(60s);
  EXPECT_TRUE(quick.refusals.empty() && slow.refusals.empty() && mixed.refusals.empty());
  EXPECT_EQ(model.min_limit, 10U);
}

TEST(NoHarm, OneClientsRefusalsDoNotLowerTheLimit) {
  for (const size_t connection_count : {0, 200}) {
    TrafficModel model = make_default_model();
    auto& users = model.add_path({.work = make_constant(200ms), .rate = 15, .client_count = 100});
    model.run(1s);
    auto& bot = model.add_path({.work = make_constant(2ms),
                                .rate = connection_count == 0 ? 20.0 : 0,
                                .repeats = connection_count > 0,
                                .outcome = Outcome::overload});
    model.send_burst(bot, connection_count);
    model.run(5s);
    users.rate = 300;
    model.run(15s);
    EXPECT_TRUE(users.refusals.empty());
    EXPECT_EQ(model.min_limit, 10U);
  }
}

TEST(NoHarm, BotsThatAreRefusedWhileNobodyElseAsksDoNotLowerTheLimit) {
  for (const size_t bot_count : {1, 10}) {
    for (const Duration latency : {200ms, 2000ms}) {
      TrafficModel model = make_default_model();
      model.add_path(
          {.work = make_constant(2ms), .rate = 20, .client_count = bot_count, .outcome = Outcome::overload});
      model.run(15s);
      auto& users = model.add_path({.work = make_constant(latency), .rate = 10, .client_count = 1000});
      model.run(30s);
      EXPECT_TRUE(users.refusals.empty());
      EXPECT_LT(users.max_wait, 2s) << bot_count << ' ' << base::format_duration(latency);
      EXPECT_EQ(model.min_limit, 10U) << bot_count << ' ' << base::format_duration(latency);
    }
  }
}

TEST(NoHarm, OneClientWithManyConnectionsDelaysNoOther) {
  for (const size_t path_count : {1, 20, 5000}) {
    for (const bool is_stated : {false, true}) {
      TrafficModel model(is_stated ? policy::BudgetSettings() : TrafficModel::make_discovered_settings());
      ResourceModel& workers = model.add_resource(8);
      model.send_burst(model.add_path({.work = make_constant(200ms),
                                       .repeats = true,
                                       .path_count = path_count,
                                       .resource = &workers}),
                       200);
      auto& users =
          model.add_path({.work = make_constant(14ms), .rate = 5, .client_count = 10, .resource = &workers});
      model.run(20s);
      EXPECT_TRUE(users.refusals.empty());
      EXPECT_GT(users.prompt_count, users.served_count * 3 / 4)
          << path_count << " paths, stated " << is_stated;
    }
  }
}

TEST(NoHarm, RoutesThatWaitOnALockLeaveRoomForAnother) {
  for (const Outcome outcome : {Outcome::ok, Outcome::overload}) {
    TrafficModel model({});
    auto& reads = model.add_route({.work = make_constant(2ms), .rate = 500});
    auto& writes = model.add_route({.work = make_constant(2ms), .rate = 5});
    auto& other = model.add_route({.work = make_constant(5ms)});
    model.run(15s);
    reads.outcome = writes.outcome = outcome;
    if (outcome == Outcome::ok) reads.work = writes.work = make_constant(1h);
    model.run(2s);
    other.rate = 100;
    model.run(70s);
    EXPECT_TRUE(other.refusals.empty());
    EXPECT_LT(other.max_wait, 200ms);
  }
}

TEST(NoHarm, ALargerBurstGetsNoFewerResponses) {
  for (const size_t client_count : {1, 100'000}) {
    size_t most_served = 0;
    for (const size_t size : {600, 680, 760, 1200, 4000}) {
      TrafficModel model({});
      auto& users = model.add_path({.work = make_constant(200ms), .client_count = client_count});
      for (size_t step = 0; step < 40; ++step) {
        model.send_burst(users, size / 40);
        model.run(100ms);
      }
      model.run(11s);
      // The last ten permits may come free just after the last deadline, or just before it.
      EXPECT_GE(users.served_count + (size <= 680 ? 0 : 10), size <= 680 ? size : most_served) << size;
      most_served = std::max(most_served, users.served_count);
    }
  }
}

WorkDistribution choose_work(base::Random& random, Duration mean) {
  const std::array choices{make_constant(mean),
                           make_lognormal(mean, 0.3),
                           make_exponential(mean),
                           make_lognormal(mean * 6 / 10, 1),
                           make_bimodal(mean / 20, mean * 39 / 20, 0.5),
                           make_bimodal(mean / 4, mean * 25, 0.03)};
  return choices[random.below(choices.size())];
}

// Sends generated traffic to a backend that can serve it all, and returns how many requests were refused.
size_t count_refusals(uint64_t seed, const policy::BudgetSettings& settings) {
  base::Random random(~seed);
  TrafficModel model(settings, seed);
  const size_t worker_count = std::array<size_t, 4>{8, 64, 300, 100'000}[random.below(4)];
  ResourceModel& workers =
      model.add_resource(worker_count, static_cast<ResourceModel::Excess>(random.below(2)));
  const size_t source_count = 1 + random.below(4);
  const auto concurrency =
      static_cast<double>(std::min<size_t>(worker_count, 200)) / 2 / static_cast<double>(source_count);
  std::vector<TrafficSource*> sources;
  for (size_t index = 0; index < source_count; ++index) {
    const Duration mean = std::array{4ms, 20ms, 100ms, 300ms, 800ms}[random.below(5)];
    sources.push_back(&model.add_path({.work = choose_work(random, mean),
                                       .rate = std::min(300.0, concurrency / base::to_seconds(mean)),
                                       .client_count = std::array<size_t, 3>{1, 20, 10'000}[random.below(3)],
                                       .path_count = std::array<size_t, 3>{1, 12, 3000}[random.below(3)],
                                       .resource = &workers}));
  }
  if (random.below(3) == 0)
    model.add_path({.work = make_constant(2ms), .rate = 20, .outcome = Outcome::overload});
  if (random.below(3) == 0) {
    sources.push_back(
        &model.add_path({.work = make_bimodal(25s, 3s, 0.3), .repeats = true, .client_count = 60}));
    model.send_burst(*sources.back(), 1 + random.below(60));
  }
  for (int second = 0; second < 25; second += 5) {
    model.run(5s);
    TrafficSource& source = *sources[random.below(source_count)];
    model.send_burst(source, static_cast<size_t>(source.rate * 2 * random.fraction()));
  }
  model.run(10s);
  size_t count = 0;
  for (const TrafficSource* source : sources) {
    for (const auto& [refusal, each] : source->refusals) count += each;
  }
  return count;
}

// STOCKADE_SIM_SEED=N STOCKADE_SIM_SEEDS=1 replays one. A seed simulates 35 s, so this runs a tenth as many.
TEST(NoHarm, GeneratedTrafficThatTheBackendCanServeIsNeverRefused) {
  const uint64_t first = queue::count_from_environment("STOCKADE_SIM_SEED", 1);
  const uint64_t count = (queue::count_from_environment("STOCKADE_SIM_SEEDS", 300) + 9) / 10;
  for (uint64_t seed = first; seed < first + count; ++seed)
    EXPECT_EQ(count_refusals(seed, TrafficModel::make_discovered_settings()), 0U) << "seed " << seed;
}

TEST(NoHarm, GeneratedTrafficCatchesAFixedLimitOfTen) {
  uint64_t seed = 1;
  while (seed <= 10 && count_refusals(seed, {}) == 0) ++seed;
  EXPECT_LE(seed, 10U);
}

}  // namespace
}  // namespace stockade::sim
