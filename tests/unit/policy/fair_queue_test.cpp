#include "policy/fair_queue.h"

#include <gtest/gtest.h>

#include <deque>
#include <vector>

namespace stockade::policy {
namespace {

class FairQueueTest : public testing::Test {
 protected:
  static base::Instant to_instant(int second) { return base::Instant(std::chrono::seconds(second)); }

  void push(int second, uint64_t address, uint64_t agent = 0) {
    Waiting& waiting = waiters_.emplace_back();
    waiting.since = to_instant(second);
    waiting.request_class = {address, agent};
    queue_.push(waiting);
  }

  // Returns the second at which each arrived.
  std::vector<int64_t> pop_all(base::Instant fresh_since = base::Instant::max()) {
    std::vector<int64_t> order;
    while (!queue_.empty()) {
      Waiting& waiting = queue_.peek(fresh_since);
      order.push_back(waiting.since.time_since_epoch() / 1s);
      queue_.pop(waiting);
    }
    return order;
  }

 private:
  std::deque<Waiting> waiters_;
  FairQueue queue_;
};

TEST_F(FairQueueTest, AnAddressGainsNothingByVaryingItsAgent) {
  for (int second = 1; second <= 4; ++second) push(second, 1, second);
  push(5, 2);
  push(6, 2);
  EXPECT_EQ(pop_all(), (std::vector<int64_t>{1, 5, 2, 6, 3, 4}));
}

TEST_F(FairQueueTest, AgentsBehindOneAddressTakeTurns) {
  for (int second = 1; second <= 3; ++second) push(second, 0, 0);
  push(4, 0, 1);
  EXPECT_EQ(pop_all(), (std::vector<int64_t>{1, 4, 2, 3}));
}

TEST_F(FairQueueTest, FreshRequestsGoNewestFirstAndThenTheRestOldestFirst) {
  for (const bool is_one_client : {true, false}) {
    for (int second = 1; second <= 5; ++second) push(second, is_one_client ? 0 : second);
    EXPECT_EQ(pop_all(to_instant(4)), (std::vector<int64_t>{5, 4, 1, 2, 3}));
  }
}

TEST_F(FairQueueTest, WorkThatIsPutBackKeepsItsPosition) {
  for (const int second : {2, 4, 1, 3}) push(second, 1);
  EXPECT_EQ(pop_all(), (std::vector<int64_t>{1, 2, 3, 4}));
}

}  // namespace
}  // namespace stockade::policy
