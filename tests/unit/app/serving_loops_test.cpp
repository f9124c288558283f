#include "app/serving_loops.h"

#include <gtest/gtest.h>

#include <atomic>

#include "backend/background.h"

namespace stockade::app {
namespace {

TEST(ServingLoops, ShareTheBackgroundLoopOnlyOnFewCoresAndNeverWithDrains) {
  struct Case {
    size_t count;
    size_t cores;
    bool shared;
  };
  for (const auto [count, cores, shared] : {Case{1, 1, false},
                                            {1, 2, false},
                                            {2, 1, true},
                                            {2, 2, true},
                                            {4, 2, true},
                                            {2, 3, false},
                                            {8, 8, false}}) {
    SCOPED_TRACE(testing::Message() << count << " loops on " << cores << " cores");
    const ServingLoops loops(count, cores);
    net::Loop* const background = &backend::background_loop();
    EXPECT_EQ(loops.all().size(), count);
    EXPECT_EQ(loops.all().front().get() == background, shared);
    EXPECT_NE(&loops.for_drains(), background);
    EXPECT_EQ(loops.for_sqs().size(), std::max<size_t>(count - 1, 1));
    for (const auto& loop : loops.for_sqs()) EXPECT_NE(loop.get(), background);
  }
}

TEST(ServingLoops, RunWhatWasPostedBeforeTheyGoAndLeaveTheBackgroundLoopRunning) {
  std::atomic<int> relayed = 0;
  for (int made = 1; made <= 100; ++made) {
    {
      const ServingLoops loops(2, 2);
      loops.all().back()->post([&, first = loops.all().front().get()] { first->post([&] { ++relayed; }); });
    }
    ASSERT_EQ(relayed, made);
  }
  backend::background_loop().run_and_wait(
      [] { EXPECT_EQ(net::Loop::current(), &backend::background_loop()); });
}

}  // namespace
}  // namespace stockade::app
