#pragma once

#include <event2/event_struct.h>

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/time.h"
#include "net/descriptor.h"

namespace stockade::net {

using Task = std::move_only_function<void()>;

class Watcher;

// An event loop on a thread of its own. Nothing that runs on it may block.
class Loop {
 public:
  explicit Loop(const std::string& thread_name);
  ~Loop();

  // The loop whose thread is calling, if any.
  static Loop* current();

  // From any thread. Tasks run in order, never inside this call. Those posted from the loop itself run after
  // the events now in hand, which makes this the way to gather work into batches. Many posts share one
  // wake-up.
  void post(Task task);

  // From any thread: runs `task` on the loop and waits for it. For start-up, reload and shutdown.
  void run_and_wait(Task task);

  // Runs the tasks already posted, then ends the thread. Later tasks are destroyed unrun.
  void stop();

  // On the loop: when the events now in hand arrived. It costs no clock read.
  base::Instant now() const;
  base::WallTime wall_now() const;

 private:
  friend class Timer;
  friend class Watcher;

  void run();
  void run_tasks();

  std::unique_ptr<event_base, void (*)(event_base*)> events_;
  std::shared_ptr<const Descriptor> wake_signal_;
  std::unique_ptr<Watcher> wake_watcher_;
  std::vector<Task> own_tasks_;
  bool stopping_ = false;
  mutable base::Instant now_;
  mutable base::WallTime wall_now_;

  std::mutex mutex_;
  std::vector<Task> inbox_;  // Guarded by mutex_.

  std::thread thread_;
};

// The loops that serve clients.
using Loops = std::vector<std::shared_ptr<Loop>>;
using SomeLoops = std::span<const std::shared_ptr<Loop>>;

// Calls back once, after a delay. Made, used and destroyed on its loop; destruction cancels it.
// The callback may restart the timer, or destroy it as its last act.
class Timer {
 public:
  Timer(Loop& loop, Task on_due);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  // Replaces any earlier deadline.
  void start(base::Duration delay);
  void cancel();
  bool pending() const;

 private:
  event event_;
  Task on_due_;
};

// Reports when a descriptor is ready. Same threading rules as Timer; destroy it before closing the
// descriptor.
class Watcher {
 public:
  enum Events : unsigned {
    readable = 0x02,
    writable = 0x04,
    edge_triggered = 0x20,
    peer_closed = 0x80,
  };
  using Callback = std::move_only_function<void(unsigned events)>;

  Watcher(Loop& loop, int descriptor, Callback on_ready);
  ~Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;

  // Replaces the events of interest; 0 pauses. Repeating the current set is free.
  void watch(unsigned events);

 private:
  event event_;
  Callback on_ready_;
  unsigned watched_ = 0;
};

}  // namespace stockade::net
