#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "policy/bucket_table.h"
#include "policy/freshness.h"
#include "policy/heavy_hitters.h"
#include "policy/s3_fifo.h"

namespace stockade::policy {
namespace {

constexpr base::Instant dawn(24h);

TEST(TokenBucket, RefillsUpToItsBurstAndIgnoresAClockThatRunsBackwards) {
  const Rate rate{.per_second = 2, .burst = 2};
  TokenBucket bucket;
  const std::vector<std::pair<base::Duration, bool>> verdicts{
      {0ms, true},   {0ms, true},    {0ms, false}, {499ms, false}, {501ms, true},
      {-10s, false}, {600ms, false}, {1h, true},   {1h, true},     {1h, false}};
  for (const auto& [time, admitted] : verdicts)
    EXPECT_EQ(bucket.try_take(rate, dawn + time), admitted) << time.count();
  EXPECT_TRUE(bucket.try_take(rate, dawn + 1h + bucket.wait_for(rate, dawn + 1h)));
}

TEST(BucketTable, AFloodOfNewClientsDoesNotResetOneThatKeepsCalling) {
  const Rate rate{.per_second = 0.001, .burst = 1};
  BucketTable table;
  EXPECT_TRUE(table.find(0, 100, rate, dawn).try_take(rate, dawn));
  for (uint64_t client = 1; client < 10'000; ++client) {
    table.find(client, 100, rate, dawn);
    ASSERT_LE(table.size(), 100U);
    ASSERT_FALSE(client % 40 == 0 && table.find(0, 100, rate, dawn).try_take(rate, dawn));
  }
}

TEST(S3Fifo, AScanEvictsNothingThatIsUsed) {
  std::deque<S3Fifo::Item> items(10'000);
  S3Fifo order;
  base::Random random(1);
  for (size_t i = 0; i < items.size(); ++i) {
    order.put(items[i], random.next(), 10);
    if (i < 50) items[i].touch();
    while (order.bytes() > 1'000) order.evict();
  }
  for (size_t i = 0; i < 50; ++i) EXPECT_TRUE(items[i].is_linked()) << i;
}

TEST(Freshness, LifetimesAreSpreadAndNeverLongerThanConfigured) {
  base::Random random(2);
  std::set<int64_t> seconds;
  for (int i = 0; i < 200; ++i)
    seconds.insert((Freshness({100s}, 1ms, dawn, random).fresh_until() - dawn) / 1s);
  EXPECT_EQ(seconds, (std::set<int64_t>{90, 91, 92, 93, 94, 95, 96, 97, 98, 99}));
}

TEST(Freshness, WhatArrivesStaleIsNotFreshToAClockThatLags) {
  base::Random random(4);
  const Freshness stale({.fresh = -1us}, 1ms, dawn, random);
  EXPECT_EQ(stale.judge(dawn - 1s, 0), Freshness::Use::expired);
  EXPECT_FALSE(stale.usable_on_error(dawn - 1s));
}

TEST(Freshness, AHotKeyCrossesManyExpiriesWithNobodyWaiting) {
  base::Random random(3);
  Freshness current({1s}, 20ms, dawn, random);
  std::optional<base::Instant> lands_at;
  uint64_t hits = 0;
  int refreshes = 0;
  for (base::Instant now = dawn; refreshes < 1'000; now += random.between(0ms, 40ms)) {
    if (lands_at && now >= *lands_at) {
      current = Freshness({1s}, 20ms, *std::exchange(lands_at, std::nullopt), random);
      hits = 0;
      ++refreshes;
    }
    const Freshness::Use use = current.judge(now, hits++);
    ASSERT_NE(use, Freshness::Use::expired);
    if (use == Freshness::Use::fresh_and_refresh && !lands_at) lands_at = now + random.between(5ms, 60ms);
  }
  EXPECT_EQ(current.judge(current.fresh_until() - 1ns, 1), Freshness::Use::fresh)
      << "a cold key is left to expire";
}

TEST(HeavyHitters, FindsTheFrequentAmongTheRareAndForgets) {
  HeavyHitters hitters;
  for (int i = 0; i < 10'000; ++i) hitters.add(i % 10 == 0 ? "hot" : std::to_string(i), 1, dawn);
  std::vector<HeavyHitters::Entry> top;
  hitters.merge_into(top, dawn);
  EXPECT_EQ(std::pair(top[0].name, top[0].count), std::pair(std::string("hot"), 1'000.0));
  top.clear();
  hitters.merge_into(top, dawn + 5min);
  EXPECT_TRUE(top.empty());
}

}  // namespace
}  // namespace stockade::policy
