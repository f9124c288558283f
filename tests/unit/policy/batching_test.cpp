#include "policy/batching.h"

#include <gtest/gtest.h>

namespace stockade::policy {
namespace {

using base::Instant;

TEST(BatchSizer, GathersOnlyWhileRequestsCostLittleBesideTheirBatch) {
  BatchSizer sizer;
  sizer.observe(1, 150us, 20ms, 256);
  EXPECT_FALSE(sizer.batching().gathers);
  sizer.observe(16, 200us, 20ms, 256);
  EXPECT_TRUE(sizer.batching().gathers);
  sizer.observe(100, 500us, 20ms, 256);
  sizer.observe(100, 20ms, 20ms, 256);
  EXPECT_TRUE(sizer.batching().gathers) << "one slow batch is noise";
  for (int lone = 0; lone < 2; ++lone) sizer.observe(1, 150us, 20ms, 256);
  EXPECT_FALSE(sizer.batching().gathers);
}

TEST(BatchSizer, GrowsWithCheapRequestsAndShrinksWithDearOnes) {
  BatchSizer sizer;
  sizer.observe(1, 30ms, 20ms, 256);
  EXPECT_EQ(sizer.batching().size, 1U);
  sizer.observe(1, 100us, 20ms, 256);
  EXPECT_EQ(sizer.batching().size, 16U);
  sizer.observe(16, 200us, 20ms, 256);
  EXPECT_EQ(sizer.batching().size, 256U);
  sizer.observe(2, 200us, 20ms, 256);
  EXPECT_EQ(sizer.batching().size, 256U);
  sizer.observe(100, 200ms, 20ms, 256);
  EXPECT_EQ(sizer.batching().size, 10U);
}

TEST(WrapChooser, OneStallDoesNotStopWrappingAndTwoDoNotForLong) {
  WrapChooser chooser;
  Instant now{1h};
  chooser.observe_alone(1, 200us, now);
  chooser.observe_wrapped(100, 2ms, now);
  for (int batch = 0; batch < 10; ++batch) chooser.observe_wrapped(100, 1s, now += 1ms);
  ASSERT_TRUE(chooser.should_wrap(now));
  chooser.observe_wrapped(100, 1s, now += 1s);
  ASSERT_FALSE(chooser.should_wrap(now));
  chooser.observe_alone(32, 3ms, now);
  EXPECT_TRUE(chooser.should_wrap(now));
}

TEST(WrapChooser, StopsWrappingWhileItCostsMore) {
  WrapChooser chooser;
  Instant now{1h};
  chooser.observe_alone(10, 1ms, now);
  size_t trials = 0;
  for (const Instant end = now + 1min; now < end; now += 10ms) {
    if (!chooser.should_wrap(now)) continue;
    ++trials;
    chooser.observe_wrapped(10, 50ms, now);
  }
  EXPECT_LE(trials, 26U);

  now += 5min;
  ASSERT_TRUE(chooser.should_wrap(now));
  chooser.observe_wrapped(10, 200us, now);
  EXPECT_TRUE(chooser.should_wrap(now));
}

}  // namespace
}  // namespace stockade::policy
