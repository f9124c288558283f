#include "net/load_balancer.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <vector>

namespace stockade::net {
namespace {

using Observation = LoadBalancer::Observation;
using AttemptResult = LoadBalancer::Result;

// Sends requests through a balancer to modelled addresses, in simulated time and with no retries.
class BalancerSimulation {
 public:
  using AddressModel = std::function<Observation(size_t address_index)>;

  explicit BalancerSimulation(size_t address_count, uint64_t seed = 1)
      : random(seed), members(address_count) {
    for (auto& member : members) balancer.add_member(member);
  }

  // Returns the number of requests that each address got.
  std::vector<int> send_requests(int request_count, base::Duration interval, const AddressModel& model) {
    std::vector<int> counts(members.size());
    for (int request = 0; request < request_count; ++request) {
      advance_time(interval);
      const size_t index = balancer.pick_member(now, random).value();
      ++counts[index];
      ++members[index].load;
      const Observation observation = model(index);
      completions_.emplace(now + observation.latency, std::pair(index, observation));
    }
    return counts;
  }

  void advance_time(base::Duration duration) {
    const base::Instant end = now + duration;
    while (!completions_.empty() && completions_.begin()->first <= end) {
      const auto completion = completions_.extract(completions_.begin());
      const auto& [index, observation] = completion.mapped();
      now = completion.key();
      --members[index].load;
      record_observation(index, observation);
    }
    now = end;
  }

  void record_observation(size_t index, const Observation& observation) {
    const auto change = balancer.record_observation(members[index], observation, now);
    ejection_count += change.ejection_reason.empty() ? 0 : 1;
    restoration_count += change.is_restored ? 1 : 0;
  }

  bool is_ejected(size_t index) const { return members[index].is_ejected(now); }

  base::Random random;
  base::Instant now{1h};
  std::deque<LoadBalancer::Member> members;
  LoadBalancer balancer;
  int ejection_count = 0;
  int restoration_count = 0;

 private:
  std::multimap<base::Instant, std::pair<size_t, Observation>> completions_;
};

constexpr Observation quick_failure{AttemptResult::failed, 1ms};
constexpr Observation normal_response{AttemptResult::succeeded, 20ms};

Observation respond_normally(size_t /*address_index*/) { return normal_response; }

TEST(LoadBalancer, AnAddressThatFailsAtOnceGetsUnderOnePercentOfRequests) {
  for (const size_t address_count : {2, 3, 10}) {
    BalancerSimulation simulation(address_count);
    const auto counts = simulation.send_requests(
        4'000, 5ms, [](size_t index) { return index == 0 ? quick_failure : normal_response; });
    EXPECT_LT(counts[0], 20) << address_count;
    EXPECT_EQ(simulation.ejection_count, 1) << address_count;
  }
}

TEST(LoadBalancer, TwoFailingAddressesOfThreeAreEjected) {
  BalancerSimulation simulation(3);
  const auto counts = simulation.send_requests(
      4'000, 5ms, [](size_t index) { return index < 2 ? quick_failure : normal_response; });
  EXPECT_GT(counts[2], 3'960);
}

TEST(LoadBalancer, AClientThatFailsOnEveryAddressEjectsNothing) {
  for (uint64_t seed = 0; seed < 24; ++seed) {
    for (const double failure_share : {0.02, 0.1, 0.33, 0.5, 0.9, 1.0}) {
      BalancerSimulation simulation(2 + seed % 3, seed);
      simulation.send_requests(200, 5ms, respond_normally);
      simulation.send_requests(3'000, seed % 2 == 0 ? 5ms : 50ms, [&](size_t) {
        return simulation.random.fraction() < failure_share ? quick_failure : normal_response;
      });
      EXPECT_EQ(simulation.ejection_count, 0) << "seed " << seed << ", share " << failure_share;
    }
  }
}

TEST(LoadBalancer, FailuresInStepWithTheRotationEjectNothing) {
  for (const size_t period : {2, 3, 4}) {
    BalancerSimulation simulation(period);
    size_t request_index = 0;
    simulation.send_requests(
        500, 50ms, [&](size_t) { return ++request_index % period == 0 ? quick_failure : normal_response; });
    EXPECT_EQ(simulation.ejection_count, 0) << period;
  }
}

TEST(LoadBalancer, AFailingAddressIsEjectedThoughOneClientFailsEverywhere) {
  BalancerSimulation simulation(3);
  const auto counts = simulation.send_requests(4'000, 5ms, [&](size_t index) {
    return index == 0 || simulation.random.fraction() < 0.1 ? quick_failure : normal_response;
  });
  EXPECT_LT(counts[0], 40);
  EXPECT_EQ(simulation.ejection_count, 1);
}

TEST(LoadBalancer, TheLastAddressIsNeverEjected) {
  BalancerSimulation simulation(3);
  for (size_t index = 0; index < 3; ++index)
    simulation.record_observation(index, {AttemptResult::unreachable});
  EXPECT_EQ(simulation.ejection_count, 2);
  EXPECT_EQ(simulation.balancer.pick_member(simulation.now, simulation.random), 2U);
}

TEST(LoadBalancer, AnEjectedAddressReturnsGradually) {
  BalancerSimulation simulation(2);
  simulation.record_observation(0, {AttemptResult::unreachable});
  std::vector<int> counts_by_period(5);
  for (int& count : counts_by_period) count = simulation.send_requests(2'999, 1ms, respond_normally)[0];
  EXPECT_EQ(counts_by_period[0], 0);
  EXPECT_GT(counts_by_period[1], 100);
  EXPECT_LT(counts_by_period[1], 750);
  EXPECT_GT(counts_by_period[2], counts_by_period[1]);
  EXPECT_NEAR(counts_by_period[4], 1'500, 100);
  EXPECT_EQ(simulation.restoration_count, 1);
}

TEST(LoadBalancer, EjectionsLengthenWhileAnAddressKeepsFailing) {
  BalancerSimulation simulation(2);
  for (const base::Duration expected : {3s, 6s, 12s, 24s, 30s, 30s}) {
    simulation.record_observation(0, {AttemptResult::unreachable});
    simulation.advance_time(expected - 1ms);
    EXPECT_TRUE(simulation.is_ejected(0));
    simulation.advance_time(1ms);
    EXPECT_FALSE(simulation.is_ejected(0));
  }
  EXPECT_EQ(simulation.ejection_count, 1);
}

TEST(LoadBalancer, AMuchSlowerAddressIsEjectedAndASlightlySlowerOneIsNot) {
  for (const auto& [latency, expected_ejections] : {std::pair(500ms, 1), std::pair(60ms, 0)}) {
    BalancerSimulation simulation(3);
    simulation.send_requests(2'000, 5ms, [latency](size_t index) {
      return index == 0 ? Observation{AttemptResult::succeeded, latency} : normal_response;
    });
    EXPECT_EQ(simulation.ejection_count, expected_ejections) << latency.count();
  }
}

TEST(LoadBalancer, AHeavyTailAndLongPollsEjectNothing) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    for (const double slow_share : {0.03, 0.1, 0.5}) {
      BalancerSimulation simulation(3, seed);
      simulation.send_requests(5'000, seed % 2 == 0 ? 10ms : 5s, [&](size_t) {
        if (simulation.random.fraction() < 0.2)
          return Observation{AttemptResult::succeeded, simulation.random.between(0s, 25s), 1};
        return simulation.random.fraction() < slow_share ? Observation{AttemptResult::succeeded, 3s}
                                                         : normal_response;
      });
      EXPECT_EQ(simulation.ejection_count, 0) << "seed " << seed << ", share " << slow_share;
    }
  }
}

TEST(LoadBalancer, SlowResponsesThatOverlapCountOnce) {
  BalancerSimulation simulation(2);
  simulation.send_requests(10, 50ms, respond_normally);
  simulation.advance_time(20s);
  for (int poll = 0; poll < 30; ++poll) simulation.record_observation(0, {AttemptResult::succeeded, 19s});
  EXPECT_EQ(simulation.ejection_count, 0);
}

TEST(LoadBalancer, TwoFailedHealthChecksEjectUntilOnePasses) {
  BalancerSimulation simulation(2);
  simulation.record_observation(0, {AttemptResult::failed_check});
  EXPECT_FALSE(simulation.is_ejected(0));
  simulation.record_observation(0, {AttemptResult::failed_check});
  simulation.advance_time(1h);
  EXPECT_TRUE(simulation.is_ejected(0));
  simulation.record_observation(0, {AttemptResult::passed_check});
  EXPECT_FALSE(simulation.is_ejected(0));
}

TEST(LoadBalancer, ARetryNeedsAnAddressThatHasNeitherFailedItNorBeenEjected) {
  BalancerSimulation simulation(3);
  simulation.record_observation(0, {AttemptResult::unreachable});
  std::vector<const LoadBalancer::Member*> failed{&simulation.members[1]};
  EXPECT_TRUE(simulation.balancer.has_alternative(failed));
  simulation.members[2].load = 100;
  EXPECT_EQ(simulation.balancer.pick_member(simulation.now, simulation.random, {}, failed), 2U);
  failed.push_back(&simulation.members[2]);
  EXPECT_FALSE(simulation.balancer.has_alternative(failed));
}

}  // namespace
}  // namespace stockade::net
