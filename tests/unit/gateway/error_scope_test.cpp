#include "service/gateway/error_scope.h"

#include <gtest/gtest.h>

namespace stockade::gateway {
namespace {

TEST(ErrorScope, CoversOnlyItsSamplesUntilThereAreThree) {
  const ErrorScope scope = ErrorScope().add_sample({1, 1, 1}).add_sample({2, 2, 2}).add_sample({2, 2, 2});
  EXPECT_TRUE(scope.includes({1, 1, 1}));
  EXPECT_FALSE(scope.includes({1, 1, 2}));
  EXPECT_TRUE(scope.add_sample({3, 3, 3}).includes({9, 9, 9}));
}

TEST(ErrorScope, NeverCoversARequestThatLacksATraitOfEverySample) {
  ErrorScope scope;
  for (uint64_t address = 0; address < 100; ++address) scope = scope.add_sample({address, 7, address});
  EXPECT_TRUE(scope.includes({500, 7, 500}));
  EXPECT_FALSE(scope.includes({1, 8, 1}));
  EXPECT_EQ(scope.samples.size(), 3U);
}

}  // namespace
}  // namespace stockade::gateway
