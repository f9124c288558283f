#include <gtest/gtest.h>

#include "fuzz/targets.h"

namespace stockade::fuzz {
namespace {

// A target aborts when one of its rules is broken.
TEST(FuzzTargets, HoldTheirRulesOnEverySeedAndEveryPrefixOfOne) {
  for (const Target* target : all_targets()) {
    const std::vector<std::string> seeds = target->seeds();
    EXPECT_FALSE(seeds.empty()) << target->name;
    for (const std::string& seed : seeds) {
      for (size_t size = 0; size <= seed.size(); ++size) target->run(seed.substr(0, size));
    }
  }
}

}  // namespace
}  // namespace stockade::fuzz
