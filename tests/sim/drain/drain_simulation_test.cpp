#include <gtest/gtest.h>

#include <utility>

#include "sim/drain/drain_world.h"
#include "unit/queue/stored_queue.h"

namespace stockade::drain::sim {
namespace {

TEST(DrainSimulation, OutagesDeadLetterNothingAndEveryPoisonMessageLeaves) {
  const uint64_t first = queue::count_from_environment("STOCKADE_SIM_SEED", 1);
  const uint64_t count = queue::count_from_environment("STOCKADE_SIM_SEEDS", 100);
  for (uint64_t seed = first; seed < first + count; ++seed)
    ASSERT_EQ(simulate_drain(seed), "")
        << "replay with STOCKADE_SIM_SEED=" << seed << " STOCKADE_SIM_SEEDS=1";
}

TEST(DrainSimulation, CatchesEachPlantedBug) {
  using enum PlantedBug;
  for (const auto& [bug, expected] : {std::pair{trusts_error_codes, "was dead-lettered"},
                                      {never_sees_repeated_error, "was dead-lettered"},
                                      {ignores_migrations, "was dead-lettered"},
                                      {never_expires, "never left"},
                                      {forgets_failure_count, "after max_receives"},
                                      {probes_only_the_oldest, "was stalled"},
                                      {orders_by_completion, "was dead-lettered"},
                                      {ignores_groups, "left ahead of"}}) {
    bool caught = false;
    for (uint64_t seed = 0; seed < 300 && !caught; ++seed)
      caught = simulate_drain(seed, bug).contains(expected);
    EXPECT_TRUE(caught) << "planted bug " << int{std::to_underlying(bug)};
  }
}

}  // namespace
}  // namespace stockade::drain::sim
