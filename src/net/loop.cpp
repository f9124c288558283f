#include "net/loop.h"

#include <event2/event.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <csignal>
#include <future>

#include "base/error.h"
#include "net/wake_priority.h"

namespace stockade::net {
namespace {

static_assert(Watcher::readable == EV_READ && Watcher::writable == EV_WRITE &&
              Watcher::edge_triggered == EV_ET && Watcher::peer_closed == EV_CLOSED);

thread_local Loop* current_loop = nullptr;
thread_local WakePriority* current_priority = nullptr;

event_base* new_event_base() {
  const std::unique_ptr<event_config, void (*)(event_config*)> config(event_config_new(), event_config_free);
  event_config_set_flag(config.get(), EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
  event_base* events = event_base_new_with_config(config.get());
  base::invariant(events != nullptr, "an event loop can be made");
  return events;
}

}  // namespace

Loop::Loop(const std::string& thread_name)
    : events_(new_event_base(), event_base_free),
      wake_signal_(std::make_shared<Descriptor>(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC))) {
  // Edge-triggered, so each write wakes the loop and the counter need never be read.
  wake_watcher_ = std::make_unique<Watcher>(*this, wake_signal_->get(), [](unsigned) {});
  wake_watcher_->watch(Watcher::readable | Watcher::edge_triggered);
  thread_ = std::thread([this] { run(); });
  pthread_setname_np(thread_.native_handle(), thread_name.substr(0, 15).c_str());
}

Loop::~Loop() {
  stop();
  // Destroying a task may post another.
  while (!inbox_.empty() || !own_tasks_.empty()) {
    std::exchange(inbox_, {});
    std::exchange(own_tasks_, {});
  }
}

Loop* Loop::current() { return current_loop; }

void Loop::post(Task task) {
  if (current_loop == this) return own_tasks_.push_back(std::move(task));
  std::unique_lock lock(mutex_);
  inbox_.push_back(std::move(task));
  if (inbox_.size() > 1) return;
  // Woken under the lock, the loop would go back to sleep on it. Without the lock, it may be gone by then.
  const auto signal = wake_signal_;
  lock.unlock();
  eventfd_write(signal->get(), 1);
}

void Loop::run_and_wait(Task task) {
  if (current_loop == this || !thread_.joinable()) return task();
  std::packaged_task<void()> awaited(std::move(task));
  const std::future<void> finished = awaited.get_future();
  post(std::move(awaited));
  finished.wait();
}

void Loop::stop() {
  if (!thread_.joinable()) return;
  post([this] { stopping_ = true; });
  thread_.join();
}

base::Instant Loop::now() const {
  if (now_ == base::Instant{}) now_ = base::now();
  return now_;
}

base::WallTime Loop::wall_now() const {
  if (wall_now_ == base::WallTime{}) wall_now_ = base::wall_now();
  return wall_now_;
}

void Loop::run() {
  current_loop = this;
  // OpenSSL and sendfile write without MSG_NOSIGNAL.
  std::signal(SIGPIPE, SIG_IGN);
  take_main_threads_priority();
  static std::atomic<base::Instant> last_busy;
  WakePriority priority(last_busy, now());
  current_priority = &priority;
  while (!stopping_) {
    now_ = {};
    wall_now_ = {};
    event_base_loop(events_.get(), own_tasks_.empty() ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
    run_tasks();
    priority.review(now());
  }
  current_priority = nullptr;
}

void Loop::run_tasks() {
  thread_local std::vector<Task> running;
  const auto run_all = [] {
    for (Task& task : running) std::exchange(task, nullptr)();
    running.clear();
  };
  {
    const std::lock_guard lock(mutex_);
    running.swap(inbox_);
  }
  run_all();
  running.swap(own_tasks_);
  run_all();
}

Timer::Timer(Loop& loop, Task on_due) : on_due_(std::move(on_due)) {
  event_assign(
      &event_, loop.events_.get(), -1, 0,
      [](int, short, void* self) { static_cast<Timer*>(self)->on_due_(); }, this);
}

Timer::~Timer() { cancel(); }

void Timer::start(base::Duration delay) {
  const auto micros = std::chrono::ceil<std::chrono::microseconds>(std::max(delay, base::Duration{})).count();
  const timeval timeout{.tv_sec = micros / 1'000'000, .tv_usec = micros % 1'000'000};
  event_add(&event_, &timeout);
}

void Timer::cancel() { event_del(&event_); }

bool Timer::pending() const { return event_pending(&event_, EV_TIMEOUT, nullptr) != 0; }

Watcher::Watcher(Loop& loop, int descriptor, Callback on_ready) : on_ready_(std::move(on_ready)) {
  event_assign(
      &event_, loop.events_.get(), descriptor, 0,
      [](int, short events, void* self) {
        current_priority->count_event();
        static_cast<Watcher*>(self)->on_ready_(events);
      },
      this);
}

Watcher::~Watcher() { event_del(&event_); }

void Watcher::watch(unsigned events) {
  if (std::exchange(watched_, events) == events) return;
  event_del(&event_);
  if (events == 0) return;
  event_assign(&event_, event_get_base(&event_), event_get_fd(&event_),
               static_cast<short>(events | EV_PERSIST), event_get_callback(&event_), this);
  event_add(&event_, nullptr);
}

}  // namespace stockade::net
