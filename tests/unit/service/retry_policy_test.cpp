#include "service/drain/retry_policy.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "service/drain/slow_start.h"
#include "service/drain/sql_syntax.h"

namespace stockade::drain {
namespace {

using State = RetryPolicy::State;
using enum Disposition::Action;

class RetryPolicyTest : public testing::Test {
 protected:
  struct Inflight {
    Batch batch;
    RetryPolicy::Attempt attempt;
  };

  // Message ids count up from `first_id`. While the drain is paused, it waits for the next round of probes.
  Inflight dispatch(int first_id, size_t size = 1) {
    if (policy.is_paused()) now += RetryPolicy::probe_backoff.cap;
    Batch batch;
    for (int id = first_id; batch.size() < size; ++id)
      batch.push_back(
          {.id = std::to_string(id), .group = "g", .failures = failure_counts_[std::to_string(id)]});
    const RetryPolicy::Attempt attempt = policy.record_dispatch(batch, now).value();
    return {std::move(batch), attempt};
  }

  std::vector<Disposition> conclude(const Inflight& inflight, std::vector<DeliveryResult> results) {
    auto dispositions = policy.record_results(inflight.attempt, inflight.batch, {std::move(results)}, 5, now);
    for (size_t i = 0; i < dispositions.size(); ++i)
      failure_counts_[inflight.batch[i].id] += dispositions[i].action == retry ? 1 : 0;
    return dispositions;
  }

  Disposition::Action deliver(int id, const DeliveryResult& result) {
    return conclude(dispatch(id), {result})[0].action;
  }

  void fail_alike(int message_count) {
    for (int id = 0; id < message_count; ++id) EXPECT_EQ(deliver(id, status_500), postpone);
  }

  base::Instant now{1h};
  RetryPolicy policy{{{1s, 10s}, 1h}, 7};
  const DeliveryResult applied{DeliveryResult::applied};
  const DeliveryResult status_500{DeliveryResult::failed, "500: secret", "500", "500"};
  const DeliveryResult status_503{DeliveryResult::unavailable, "503", "503", "503"};
  const DeliveryResult unknown_key{
      .kind = DeliveryResult::failed, .error_signature = "key", .is_retryable = true};

 private:
  std::map<std::string, uint32_t> failure_counts_;
};

TEST_F(RetryPolicyTest, AnUnavailableSinkPausesTheDrainAndNothingExpires) {
  for (int hour = 0; hour < 5; ++hour, now += 50min) EXPECT_EQ(deliver(0, status_503), postpone);
  EXPECT_EQ(policy.get_state(), State::sink_unavailable);
  EXPECT_EQ(deliver(0, status_500), postpone);
  EXPECT_EQ(policy.get_state(), State::running);
}

TEST_F(RetryPolicyTest, ProbesBackOffUpToFiveSeconds) {
  for (const base::Duration ceiling : {200ms, 400ms, 800ms, 1600ms, 3200ms, 5000ms, 5000ms}) {
    policy.record_sink_error(status_503, now);
    EXPECT_GE(policy.get_next_dispatch_time() - now, ceiling / 2);
    EXPECT_LE(policy.get_next_dispatch_time() - now, ceiling);
    now = policy.get_next_dispatch_time();
  }
  EXPECT_EQ(policy.get_pause_count(), 1);
}

TEST_F(RetryPolicyTest, AnAttemptFromBeforeThePauseDoesNotEndIt) {
  const Inflight slow = dispatch(0);
  deliver(1, status_503);
  conclude(slow, {applied});
  EXPECT_TRUE(policy.is_paused());
}

TEST_F(RetryPolicyTest, AnInvalidMessageIsDeadLetteredEvenDuringAPause) {
  fail_alike(3);
  EXPECT_EQ(deliver(9, {DeliveryResult::invalid}), dead_letter);
  EXPECT_EQ(policy.get_state(), State::repeated_error);
}

TEST_F(RetryPolicyTest, OnlyDistinctMessagesWithTheSameErrorMakeARun) {
  fail_alike(2);
  fail_alike(2);
  deliver(2, unknown_key);
  EXPECT_FALSE(policy.is_paused());
  deliver(3, status_500);
  EXPECT_EQ(policy.describe_problem(now), "3 consecutive messages failed with the same error: 500");
}

TEST_F(RetryPolicyTest, ARoundOfProbesRetriesOneMessageAndPostponesTheOthers) {
  fail_alike(3);
  deliver(0, status_500);
  Batch failed{{.id = "1"}};
  Batch fresh{{.id = "9"}};
  EXPECT_FALSE(policy.record_dispatch(failed, now));
  EXPECT_TRUE(policy.record_dispatch(fresh, now));
}

TEST_F(RetryPolicyTest, AMessageThatFailsAmongSuccessesIsDeadLetteredAtMaxReceives) {
  EXPECT_EQ(deliver(0, status_500), postpone);
  deliver(1, applied);
  for (int attempt = 2; attempt < 5; ++attempt) EXPECT_EQ(deliver(0, status_500), retry);
  EXPECT_EQ(conclude(dispatch(0), {status_500})[0].cause, "500: secret (attempt 5)");
}

TEST_F(RetryPolicyTest, ASuccessThatOverlapsEitherFailureIsNoEvidence) {
  const Inflight before = dispatch(1);
  deliver(0, status_500);
  conclude(before, {applied});
  const Inflight second = dispatch(0);
  deliver(2, applied);
  EXPECT_EQ(conclude(second, {status_500})[0].action, postpone);
  EXPECT_EQ(deliver(0, status_500), retry);
}

TEST_F(RetryPolicyTest, ABriefRecoveryCostsAMessageOfARunOneAttempt) {
  fail_alike(3);
  deliver(9, applied);
  for (int id = 0; id < 3; ++id) EXPECT_EQ(deliver(id, status_500), retry);
  for (int round = 0; round < 9; ++round) fail_alike(3);
  EXPECT_TRUE(policy.is_paused());
}

TEST_F(RetryPolicyTest, OnlyUnpausedTimeCountsTowardsMaxRetryAge) {
  deliver(0, unknown_key);
  deliver(1, applied);
  now += 59min;
  policy.set_suspended(true, now);
  policy.set_suspended(false, now += 30min);
  EXPECT_EQ(deliver(0, unknown_key), postpone);
  now += 1min;
  EXPECT_EQ(deliver(0, unknown_key), dead_letter);
}

TEST_F(RetryPolicyTest, HealthNamesAWaitingMessageWithoutItsValues) {
  deliver(0, status_500);
  EXPECT_EQ(policy.get_error("0"), "500: secret");
  deliver(0, status_500);
  EXPECT_EQ(policy.describe_problem(now), "message 0 is waiting for a retry: 500");
  EXPECT_EQ(policy.describe_problem(now + 1min), "");
}

TEST_F(RetryPolicyTest, RetriesFillTheWholeOfACappedDoublingRange) {
  std::vector results(200, status_500);
  results.push_back(applied);
  conclude(dispatch(0, results.size()), results);
  results.pop_back();
  for (const base::Duration ceiling : {2s, 4s, 8s}) {
    std::set<int64_t> tenths;
    for (const Disposition& each : conclude(dispatch(0, results.size()), results))
      tenths.insert(each.delay * 10 / ceiling);
    EXPECT_EQ(tenths, (std::set<int64_t>{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  }
}

TEST_F(RetryPolicyTest, TheMessagesOfABatchThatTimedOutGoAlone) {
  conclude(dispatch(0, 2), std::vector(2, DeliveryResult{.needs_own_transaction = true}));
  const Batch again = dispatch(1, 2).batch;
  EXPECT_TRUE(again[0].alone);
  EXPECT_FALSE(again[1].alone);
}

TEST_F(RetryPolicyTest, PastMaxRecordsAFailureIsRetriedWithoutARecord) {
  Batch batch(RetryPolicy::max_records + 1);
  for (size_t i = 0; i < batch.size(); ++i) batch[i].id = std::to_string(i);
  const auto attempt = policy.record_dispatch(batch, now).value();
  const auto dispositions =
      policy.record_results(attempt, batch, {std::vector(batch.size(), status_500)}, 1, now);
  EXPECT_EQ(dispositions.back().action, postpone);
  EXPECT_EQ(policy.get_error(batch.back().id), "");
  EXPECT_EQ(policy.get_error(batch.front().id), "500: secret");
}

TEST(SlowStart, TheAllowanceDoublesOnceAStep) {
  base::Instant now(1h);
  SlowStartController slow_start(100);
  slow_start.restart(1, now);
  std::vector<size_t> allowances;
  for (int step = 0; step < 9; ++step, now += SlowStartController::step) {
    slow_start.record_success(now, now);
    slow_start.record_success(now, now + 1ms);
    allowances.push_back(slow_start.get_allowance());
  }
  EXPECT_EQ(allowances, (std::vector<size_t>{1, 2, 4, 8, 16, 32, 64, 100, 100}));
}

TEST(SqlSyntax, FindsTheColumnsThatParametersSupply) {
  EXPECT_EQ(
      find_parameter_targets(R"(insert into s.t (A, "B", c) values (f(1, $1), array[2, $2], 'x'))").names,
      (std::set<std::string>{"a", "B"}));
  EXPECT_EQ(find_parameter_targets("insert into t values (1, $1) on conflict (a) do nothing").positions,
            std::set<size_t>{1});
  EXPECT_TRUE(find_parameter_targets("insert into t select * from (values ($1)) v").positions.empty());
  EXPECT_EQ(find_checked_names(R"(create table t (a check (a > abs("B")), c default 1))"),
            (std::set<std::string>{"a", "abs", "b"}));
}

}  // namespace
}  // namespace stockade::drain
