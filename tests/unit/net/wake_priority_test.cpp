#include "net/wake_priority.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <future>
#include <vector>

#include "net/workers.h"

namespace stockade::net {
namespace {

constexpr base::Instant loop_start{1h};

struct Spell {
  size_t events;
  base::Duration length;
};

// The policy after each spell, on a thread of its own that is first given `policy`.
std::vector<int> policies_after(int policy, const std::vector<Spell>& spells,
                                base::Instant another_was_busy = {}) {
  const auto run = [&] {
    const sched_param no_priority{};
    base::Instant now = loop_start;
    std::atomic<base::Instant> last_busy = another_was_busy;
    WakePriority priority(last_busy, now);
    EXPECT_EQ(sched_setscheduler(0, policy, &no_priority), 0);
    std::vector<int> policies;
    for (const Spell& spell : spells) {
      for (size_t event = 0; event < spell.events; ++event) priority.count_event();
      priority.review(now += spell.length);
      policies.push_back(sched_getscheduler(0));
    }
    return policies;
  };
  return std::async(std::launch::async, run).get();
}

TEST(WakePriority, IsGivenUpOnlyWhileTheLoopIsBusy) {
  EXPECT_EQ(policies_after(SCHED_OTHER, {{190, 20ms}, {1000, 10ms}, {0, 10ms}, {210, 20ms}, {5000, 1s}}),
            (std::vector{SCHED_OTHER, SCHED_OTHER, SCHED_BATCH, SCHED_BATCH, SCHED_OTHER}));
}

TEST(WakePriority, IsGivenUpWhileAnotherLoopIsBusy) {
  EXPECT_EQ(policies_after(SCHED_OTHER, {{1, 20ms}, {1, 20ms}}, loop_start),
            (std::vector{SCHED_BATCH, SCHED_OTHER}));
}

TEST(WakePriority, LeavesAnOperatorsPolicyAlone) {
  EXPECT_EQ(policies_after(SCHED_BATCH, {{1000, 20ms}, {0, 1s}}), (std::vector{SCHED_BATCH, SCHED_BATCH}));
}

TEST(WakePriority, IsNotPassedOnToNewThreads) {
  std::promise<int> of_worker;
  int of_loop = -1;
  Workers workers("test", 1);
  std::thread([&] {
    const sched_param no_priority{};
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
    workers.submit([&] { of_worker.set_value(sched_getscheduler(0)); });
    Loop("test").run_and_wait([&] { of_loop = sched_getscheduler(0); });
  }).join();
  EXPECT_EQ(of_worker.get_future().get(), sched_getscheduler(0));
  EXPECT_EQ(of_loop, sched_getscheduler(0));
}

}  // namespace
}  // namespace stockade::net
