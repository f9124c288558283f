#include "app/serving_loops.h"

#include "backend/background.h"
#include "base/text.h"

namespace stockade::app {
namespace {

// PostgreSQL's part of a read is about a ninth of the work. On one of many loops, it would hold up them all.
constexpr size_t most_cores_for_sharing = 2;

}  // namespace

ServingLoops::ServingLoops(size_t count, size_t cores)
    : shares_first_(count > 1 && cores <= most_cores_for_sharing) {
  if (shares_first_) loops_.emplace_back(&backend::background_loop(), [](net::Loop*) {});
  while (loops_.size() < count)
    loops_.push_back(std::make_shared<net::Loop>(fmt::format("loop-{}", loops_.size())));
}

ServingLoops::~ServingLoops() {
  for (const auto& loop : std::span(loops_).subspan(shares_first_ ? 1 : 0)) loop->stop();
  if (shares_first_) loops_.front()->run_and_wait([] {});
}

}  // namespace stockade::app
