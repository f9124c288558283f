#pragma once

#include "base/time.h"
#include "net/loop.h"

namespace stockade::backend {

// The loop on which budgets keep time and PostgreSQL connections live. It lasts as long as the process, so a
// backend can be let go of on any thread, this one included. It may serve clients too (app::ServingLoops).
net::Loop& background_loop();

// From any thread: runs `task` on the background loop, after `delay`.
void run_later(base::Duration delay, net::Task task);

// From any thread: runs `task`, which may block, on a thread that is no loop. Callers bound how many they
// submit.
void run_blocking(net::Task task);

// Whether any such task has not ended.
bool has_blocking_tasks();

}  // namespace stockade::backend
