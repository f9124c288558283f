#include "backend/budget.h"

#include <gtest/gtest.h>

#include <future>
#include <latch>

#include "backend/registry.h"

namespace stockade::backend {
namespace {

struct Asked {
  Ticket ticket;
  std::future<Grant> grant;
};

Asked ask_for_permit(Lane& lane, net::Loop& loop) {
  std::promise<Grant> promise;
  Asked asked{.grant = promise.get_future()};
  asked.ticket = lane.acquire(Priority::live, loop, [promise = std::move(promise)](Grant grant) mutable {
    promise.set_value(std::move(grant));
  });
  return asked;
}

TEST(Budget, GrantsInlineWhenIdleAndInTurnWhenNot) {
  net::Loop loop("test");
  const auto lane = std::make_shared<Budget>(BudgetSettings{.max_concurrency = 1})->make_lane();
  Asked first = ask_for_permit(*lane, loop);
  ASSERT_EQ(first.grant.wait_for(0s), std::future_status::ready);
  Asked second = ask_for_permit(*lane, loop);
  Asked third = ask_for_permit(*lane, loop);
  EXPECT_FALSE(lane->try_acquire());

  EXPECT_TRUE(second.ticket.withdraw());
  EXPECT_EQ(second.grant.get().error(), Refusal::withdrawn);
  EXPECT_TRUE(first.grant.get());
  EXPECT_TRUE(third.grant.get());
  EXPECT_FALSE(third.ticket.withdraw());
}

TEST(Budget, RefusesAfterMaxWaitAndOnceClosed) {
  net::Loop loop("test");
  const auto budget = std::make_shared<Budget>(BudgetSettings{.max_concurrency = 1, .max_wait = 1ms});
  const auto lane = budget->make_lane();
  const auto held = lane->try_acquire();
  EXPECT_EQ(ask_for_permit(*lane, loop).grant.get().error(), Refusal::waited_too_long);

  budget->configure({.max_concurrency = 1});
  Asked waiting = ask_for_permit(*lane, loop);
  budget->close();
  EXPECT_EQ(waiting.grant.get().error(), Refusal::closed);
  EXPECT_EQ(ask_for_permit(*lane, loop).grant.get().error(), Refusal::closed);
}

TEST(Budget, GrantsAGatheredBatchBehindAStalledOneWhateverMaxWait) {
  struct Call : Waiter {
    void refuse(Refusal) override { granted.set_value(Permit()); }
    std::promise<Permit> granted;
  };
  net::Loop loop("test");
  for (const base::Duration max_wait : {0ms, 1ms, 10'000ms}) {
    const auto budget = std::make_shared<Budget>(BudgetSettings{.max_wait = max_wait});
    const auto lane = budget->make_lane([](Permit permit, const Waiters& waiters) {
      static_cast<Call&>(*waiters.front()).granted.set_value(std::move(permit));
    });
    lane->set_batching({.size = 10, .gathers = true});
    const auto stalled = lane->try_acquire();
    const auto call = std::make_shared<Call>();
    auto granted = call->granted.get_future();
    loop.post([&] { lane->submit(call, Priority::live, loop); });
    EXPECT_TRUE(granted.get());
    loop.run_and_wait([] {});
  }
}

TEST(Budget, HoldsAcrossThreads) {
  constexpr int each = 3000;
  const auto budget = std::make_shared<Budget>(BudgetSettings{.max_concurrency = 3, .max_wait = 1h});
  std::atomic<int> inside = 0;
  std::atomic<int> breaches = 0;
  std::latch ended(3 * each);
  std::array<net::Loop, 3> loops{net::Loop("a"), net::Loop("b"), net::Loop("c")};
  for (net::Loop& loop : loops) {
    loop.post([&, lane = budget->make_lane()] {
      for (int i = 0; i < each; ++i) {
        const Ticket ticket = lane->acquire(static_cast<Priority>(i % 3), loop, [&](Grant grant) {
          if (!grant) return ended.count_down();
          if (++inside > 3) ++breaches;
          loops.front().post([&, permit = std::move(*grant)]() mutable {
            --inside;
            permit.release();
            ended.count_down();
          });
        });
        if (i % 7 == 0) ticket.withdraw();
      }
    });
  }
  ended.wait();
  EXPECT_EQ(breaches, 0);
  EXPECT_EQ(budget->status().in_use + budget->status().waiting, 0U);
}

TEST(Registry, KeepsABackendWhoseAddressIsUnchanged) {
  std::vector<BackendSettings> settings{
      {.name = "kept", .kind = BackendKind::sqlite, .urls = {"sqlite:a.db"}},
      {.name = "moved", .kind = BackendKind::sqlite, .urls = {"sqlite:b.db"}}};
  Registry registry;
  const Backends before = registry.prepare(settings).value();
  registry.apply(before);

  settings[0].budget.max_concurrency = 3;
  settings[1].urls = {"sqlite:c.db"};
  const Backends after = registry.prepare(settings).value();
  EXPECT_EQ(after.find("kept"), before.find("kept"));
  EXPECT_NE(after.find("moved"), before.find("moved"));
  EXPECT_EQ(after.find("kept")->budget().status().ceiling, 10U);
  registry.apply(after);
  EXPECT_EQ(after.find("kept")->budget().status().ceiling, 3U);
}

}  // namespace
}  // namespace stockade::backend
