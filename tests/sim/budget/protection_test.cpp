#include <gtest/gtest.h>

#include "sim/budget/traffic_model.h"

namespace stockade::sim {
namespace {

using Excess = ResourceModel::Excess;
using policy::Outcome;

TEST(Protection, EightWorkersGetAtMostFortyOfAHerdOfDistinctKeys) {
  for (const size_t path_count : {1, 30, 5000}) {
    for (const double sigma : {0.0, 0.3}) {
      TrafficModel model(TrafficModel::make_discovered_settings());
      ResourceModel& workers = model.add_resource(8);
      auto& herd = model.add_path({.work = make_lognormal(20ms, sigma),
                                   .client_count = 2000,
                                   .path_count = path_count,
                                   .resource = &workers});
      model.send_burst(herd, 2000);
      model.run(7s);
      EXPECT_EQ(herd.served_count, 2000U);
      EXPECT_LE(workers.peak_outstanding, 40U) << path_count << " paths, sigma " << sigma;
    }
  }
}

TEST(Protection, ASlowStartIsNotTakenForTheBaseline) {
  for (const base::Duration first_latency : {45ms, 70ms, 150ms, 300ms}) {
    TrafficModel model(TrafficModel::make_discovered_settings());
    ResourceModel& workers = model.add_resource(8);
    auto& herd = model.add_path({.work = make_constant(first_latency), .resource = &workers});
    model.send_burst(herd, 24);
    herd.work = make_constant(20ms);
    model.send_burst(herd, 2000);
    model.run(8s);
    EXPECT_EQ(herd.served_count, 2024U);
    EXPECT_LE(workers.peak_outstanding, 40U) << base::format_duration(first_latency);
  }
}

TEST(Protection, AnOriginThatSendsItsHeadBeforeItQueuesIsHeldBack) {
  for (const base::Duration work : {20ms, 100ms}) {
    TrafficModel model(TrafficModel::make_discovered_settings());
    ResourceModel& pool = model.add_resource(8);
    model.add_path({.work = make_constant(work), .rate = 2000, .streams = true, .resource = &pool});
    model.run(8s);
    EXPECT_LE(pool.peak_outstanding, 40U) << base::format_duration(work);
  }
}

TEST(Protection, ResetsLowerTheLimitEvenWhenTheyComeOneAtATime) {
  TrafficModel model(TrafficModel::make_discovered_settings());
  model.add_path({.work = make_constant(1ms), .rate = 20, .outcome = Outcome::broken});
  model.run(2s);
  EXPECT_EQ(model.scheduler.limit(), 2U);
}

TEST(Protection, AnOriginThatHangsGetsAtMostForty) {
  for (const size_t path_count : {1, 5000}) {
    TrafficModel model(TrafficModel::make_discovered_settings());
    auto& users = model.add_path(
        {.work = make_constant(10ms), .rate = 100, .client_count = 2000, .path_count = path_count});
    model.run(2s);
    users.work = make_constant(1h);
    model.run(70s);
    EXPECT_LE(model.scheduler.peak_in_use(), 40U);
    EXPECT_LT(model.scheduler.limit(), 10U);
  }
}

TEST(Protection, APathWithAPoolOfItsOwnIsHeldBackWhileOtherPathsAreQuick) {
  for (const base::Duration work : {20ms, 200ms}) {
    TrafficModel model(TrafficModel::make_discovered_settings());
    auto& quick = model.add_path({.work = make_constant(2ms), .rate = 500, .client_count = 100});
    auto& herd = model.add_path(
        {.work = make_constant(work), .rate = 10, .client_count = 9999, .resource = &model.add_resource(10)});
    model.run(3s);
    herd.rate = 2000;
    model.run(15s);
    EXPECT_LE(model.scheduler.peak_in_use(), 60U) << base::format_duration(work);
    EXPECT_TRUE(quick.refusals.empty());
  }
}

TEST(Protection, GoodputAtTenTimesCapacityIsNearPeakAndRecoversAtOnce) {
  for (const Excess excess : {Excess::queued, Excess::time_shared}) {
    for (const size_t client_count : {1, 100'000}) {
      for (const auto& settings :
           {policy::BudgetSettings{.max_concurrency = 40}, TrafficModel::make_discovered_settings()}) {
        TrafficModel model(settings);
        auto& users = model.add_path({.work = make_constant(20ms),
                                      .rate = 120,
                                      .client_count = client_count,
                                      .resource = &model.add_resource(4, excess)});
        model.run(1s);
        users.rate = 2000;
        users.reset_counts();
        model.run(8s);
        EXPECT_GE(users.prompt_count, 8 * 200 * 95 / 100);
        EXPECT_LE(model.scheduler.limit(), 16U);
        users.rate = 120;
        users.reset_counts();
        model.run(4s);
        EXPECT_GE(users.prompt_count, 4 * 120 * 9 / 10);
      }
    }
  }
}

TEST(Protection, AnOriginThatRejectsTheExcessServesNearlyAllOfABurst) {
  for (const size_t client_count : {1, 2000}) {
    TrafficModel model(TrafficModel::make_discovered_settings());
    auto& herd = model.add_path({.work = make_constant(20ms),
                                 .client_count = client_count,
                                 .resource = &model.add_resource(8, Excess::rejected)});
    model.send_burst(herd, 2000);
    model.run(10s);
    EXPECT_GE(herd.served_count, 1900U);
  }
}

TEST(Protection, TheLimitFallsWhileEverythingFailsAndComesBack) {
  for (const Outcome outcome : {Outcome::timeout, Outcome::overload, Outcome::broken}) {
    TrafficModel model({.max_concurrency = 50});
    auto& route = model.add_route({.work = make_constant(10ms), .rate = 500});
    model.run(2s);
    route.outcome = outcome;
    route.work = make_constant(outcome == Outcome::timeout ? 200ms : 10ms);
    model.run(4s);
    EXPECT_LE(model.scheduler.limit(), 5U);
    EXPECT_FALSE(model.scheduler.circuit_open());
    route.outcome = Outcome::ok;
    route.work = make_constant(10ms);
    model.run(30s);
    EXPECT_EQ(model.scheduler.waiting(), 0U);
    EXPECT_GE(model.scheduler.limit(), 20U);
  }
}

TEST(Protection, ALimitThatIsNotUsedDecays) {
  TrafficModel model(TrafficModel::make_discovered_settings());
  auto& users = model.add_path({.work = make_constant(200ms), .rate = 1000});
  model.run(3s);
  EXPECT_GE(model.scheduler.limit(), 200U);
  users.rate = 1;
  model.run(4min);
  EXPECT_LE(model.scheduler.limit(), 20U);
}

}  // namespace
}  // namespace stockade::sim
