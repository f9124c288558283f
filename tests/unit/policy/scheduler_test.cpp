#include "policy/scheduler.h"

#include <gtest/gtest.h>

#include "sim/budget/traffic_model.h"

namespace stockade::policy {
namespace {

using sim::make_constant;
using sim::TrafficModel;

TEST(Scheduler, AnswersInFullABurstThatFitsInMaxWait) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(20ms)});
  model.send_burst(route, 4500);
  model.run(10s);
  EXPECT_EQ(route.served_count, 4500U);
  EXPECT_EQ(model.min_limit, 10U);
}

TEST(Scheduler, AnswersInFullABurstThatTakesSecondsToArrive) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(20ms), .rate = 1800});
  model.run(3s);
  route.rate = 0;
  model.run(10s);
  EXPECT_TRUE(route.refusals.empty());
  EXPECT_GT(route.max_wait, 7s);
}

TEST(Scheduler, ServesWhatFitsOfABurstThatDoesNot) {
  TrafficModel model({.max_wait = 1s});
  auto& route = model.add_route({.work = make_constant(20ms)});
  model.send_burst(route, 2000);
  model.run(2s);
  EXPECT_NEAR(static_cast<double>(route.served_count), 500, 10);
  EXPECT_EQ(route.refusals[Refusal::waited_too_long], 2000 - route.served_count);
}

TEST(Scheduler, TakesAStallForNoOverload) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(5ms), .rate = 500});
  model.run(2s);
  route.work = make_constant(3s);
  model.run(20ms);
  route.work = make_constant(5ms);
  model.run(12s);
  EXPECT_TRUE(route.refusals.empty());
}

TEST(Scheduler, ServesTheNewestFirstUnderMildOverloadOnceWaitsReachMaxWait) {
  TrafficModel model({.max_wait = 2s});
  auto& route = model.add_route({.work = make_constant(20ms), .rate = 650});
  model.run(12s);
  route.reset_counts();
  model.run(4s);
  EXPECT_GT(route.prompt_count, 1900U);
  EXPECT_GT(route.refusals[Refusal::shed], 400U);
}

TEST(Scheduler, ServesTheNewestFirstWhenClientsGiveUp) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(200ms), .rate = 100, .client_timeout = 1s});
  model.run(4s);
  route.reset_counts();
  model.run(4s);
  EXPECT_GT(route.prompt_count, 190U);
}

TEST(Scheduler, AHotRouteCannotStarveAnother) {
  TrafficModel model({});
  model.add_route({.work = make_constant(20ms), .rate = 5000});
  auto& modest = model.add_route({.work = make_constant(20ms), .rate = 50});
  model.run(10s);
  EXPECT_TRUE(modest.refusals.empty());
  EXPECT_LT(modest.max_wait, 50ms);
}

TEST(Scheduler, RefreshesAndDrainsKeepAShare) {
  TrafficModel model({.max_concurrency = 1});
  auto& live = model.add_route({.work = make_constant(10ms)});
  auto& refresh = model.add_route({.work = make_constant(10ms), .priority = Priority::refresh});
  auto& drain = model.add_route({.work = make_constant(10ms), .priority = Priority::drain});
  for (auto* route : {&live, &refresh, &drain}) model.send_burst(*route, 500);
  model.run(1s);
  EXPECT_EQ(live.served_count, 80U);
  EXPECT_EQ(refresh.served_count, 10U);
  EXPECT_EQ(drain.served_count, 10U);
}

TEST(Scheduler, OpensItsCircuitAndSendsOneProbeAtATime) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(5ms), .rate = 1000, .outcome = Outcome::unreachable});
  model.run(1s);
  EXPECT_TRUE(model.scheduler.circuit_open());
  route.reset_counts();
  model.run(10s);
  EXPECT_GE(route.started_count, 5U);
  EXPECT_LE(route.started_count, 12U);
  EXPECT_GT(route.refusals[Refusal::circuit_open], 9000U);

  route.outcome = Outcome::ok;
  model.run(2100ms);
  EXPECT_FALSE(model.scheduler.circuit_open());
}

TEST(Scheduler, RequestsWaitThroughAnOutageUntilItHasLastedMaxWait) {
  for (const base::Duration outage : {300ms, 5000ms, 12'000ms}) {
    TrafficModel model({});
    auto& route = model.add_route({.work = make_constant(5ms), .rate = 100});
    model.run(1s);
    route.outcome = Outcome::unreachable;
    model.run(outage);
    ASSERT_TRUE(model.scheduler.circuit_open());
    EXPECT_EQ(model.scheduler.waiting() > 0, outage < 10s);
    route.outcome = Outcome::ok;
    model.run(4s);
    EXPECT_EQ(route.refusals.empty(), outage < 10s);
    EXPECT_FALSE(model.scheduler.circuit_open());
  }
}

TEST(Scheduler, OnlyAReloadClosesItsCircuit) {
  TrafficModel model({.rate = 500, .burst = 50});
  model.add_route({.work = make_constant(5ms), .rate = 1000, .outcome = Outcome::unreachable});
  model.run(1s);
  model.scheduler.set_rate_share(0.5);
  ASSERT_TRUE(model.scheduler.circuit_open());
  model.scheduler.configure({});
  EXPECT_FALSE(model.scheduler.circuit_open());
}

TEST(Scheduler, IsUnresponsiveOnlyIfNothingHasAnsweredSinceATimedOutOperationBegan) {
  for (const double healthy_rate : {0, 1}) {
    TrafficModel model({});
    model.add_route({.work = make_constant(5ms), .rate = healthy_rate});
    model.send_burst(model.add_route({.work = make_constant(1h)}), 1);
    model.run(TrafficModel::timeout);
    EXPECT_EQ(model.scheduler.is_unresponsive(), healthy_rate == 0);
  }
}

TEST(Scheduler, HoldsOperationsToTheRate) {
  TrafficModel model({.rate = 100, .burst = 20});
  auto& route = model.add_route({.work = make_constant(1ms)});
  model.send_burst(route, 1000);
  model.run(2s);
  EXPECT_NEAR(static_cast<double>(route.started_count), 220, 1);
}

TEST(Scheduler, RefusesWaitersPastItsBound) {
  TrafficModel model({.max_concurrency = 2, .max_waiters = 5});
  auto& route = model.add_route({.work = make_constant(10ms)});
  model.send_burst(route, 10);
  EXPECT_EQ(route.refusals[Refusal::too_many_waiters], 3U);
}

TEST(Scheduler, FollowsItsShareAndANewCeiling) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(10ms)});
  model.scheduler.set_share(3);
  model.send_burst(route, 1000);
  EXPECT_EQ(model.scheduler.in_use(), 3U);
  model.scheduler.set_share(std::nullopt);
  model.scheduler.configure({.max_concurrency = 20});
  model.run(50ms);
  EXPECT_EQ(model.scheduler.in_use(), 20U);
}

TEST(Scheduler, HoldsRetriesToAFifthOfOperations) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(1ms)});
  size_t retries = 0;
  for (int request = 0; request < 1000; ++request) {
    model.send_burst(route, 1);
    for (; model.scheduler.try_retry(); ++retries) model.send_burst(route, 1);
    model.run(2ms);
  }
  EXPECT_NEAR(static_cast<double>(retries), 210, 2);
}

TEST(Scheduler, GathersABatchOnlyWhileAnotherIsOutAndNotForLong) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(1s)});
  route.lane->batching = {.size = 10, .gathers = true};
  model.send_burst(route, 1);
  EXPECT_EQ(route.started_count, 1U) << "an idle route adds no delay";
  model.send_burst(route, 9);
  EXPECT_EQ(route.started_count, 1U);
  model.send_burst(route, 1);
  EXPECT_EQ(route.started_count, 2U) << "a full batch leaves at once";

  model.send_burst(route, 3);
  EXPECT_EQ(model.scheduler.next_tick(model.now), model.now + 2ms);
  model.run(1ms);
  EXPECT_EQ(route.started_count, 2U);
  model.run(1ms);
  EXPECT_EQ(route.started_count, 3U) << "stalled batches hold nobody up";
}

TEST(Scheduler, SendsAGatheredBatchWhenTheLastReturns) {
  TrafficModel model({});
  auto& route = model.add_route({.work = make_constant(1ms)});
  route.lane->batching = {.size = 10, .gathers = true};
  model.send_burst(route, 5);
  model.run(2ms);
  EXPECT_EQ(route.served_count, 5U);
  EXPECT_EQ(route.started_count, 2U);
}

TEST(Scheduler, GatheringHoldsUpNoOtherRoute) {
  TrafficModel model({.max_concurrency = 25});
  for (int each = 0; each < 12; ++each) {
    auto& busy = model.add_route({.work = make_constant(1s)});
    busy.lane->batching = {.size = 10, .gathers = true};
    model.send_burst(busy, 2);
  }
  auto& other = model.add_route({.work = make_constant(1s)});
  model.send_burst(other, 2);
  EXPECT_EQ(model.scheduler.waiting(), 12U);
  EXPECT_EQ(model.scheduler.blocked(), 0U) << "the limit and the cluster must see no demand for permits";
  EXPECT_EQ(other.started_count, 2U);
  model.scheduler.set_share(14);
  model.send_burst(other, 1);
  EXPECT_EQ(model.scheduler.blocked(), 13U) << "once there are none, all are blocked";
}

TEST(Scheduler, GatheringRefusesNobodyWhilePermitsAreFree) {
  TrafficModel model({.max_waiters = 20});
  auto& route = model.add_route({.work = make_constant(1s)});
  route.lane->batching = {.size = 256, .gathers = true};
  model.send_burst(route, 90);
  EXPECT_TRUE(route.refusals.empty());
}

}  // namespace
}  // namespace stockade::policy
