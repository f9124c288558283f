#include "backend/background.h"

#include <atomic>
#include <list>
#include <utility>

#include "net/workers.h"

namespace stockade::backend {
namespace {

std::atomic<size_t> blocking_task_count = 0;

}  // namespace

net::Loop& background_loop() {
  static auto* const loop = new net::Loop("backends");
  return *loop;
}

void run_later(base::Duration delay, net::Task task) {
  background_loop().post([delay, task = std::move(task)]() mutable {
    static auto* const timers = new std::list<std::unique_ptr<net::Timer>>;
    const auto place = timers->emplace(timers->end());
    *place = std::make_unique<net::Timer>(background_loop(), [place, task = std::move(task)]() mutable {
      task();
      timers->erase(place);
    });
    (*place)->start(delay);
  });
}

void run_blocking(net::Task task) {
  static auto* const workers = new net::Workers("blocking", 4096);
  ++blocking_task_count;
  workers->submit([task = std::move(task)]() mutable {
    std::exchange(task, nullptr)();
    --blocking_task_count;
  });
}

bool has_blocking_tasks() { return blocking_task_count > 0; }

}  // namespace stockade::backend
