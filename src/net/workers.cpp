#include "net/workers.h"

#include <pthread.h>

#include "net/wake_priority.h"

namespace stockade::net {

Workers::Workers(std::string thread_name, size_t max_threads)
    : thread_name_(std::move(thread_name)), max_threads_(max_threads) {}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::submit(Task task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  if (tasks_.size() > idle_ && threads_.size() < max_threads_ && !stopping_) {
    threads_.emplace_back([this] { work(); });
  }
  has_work_.notify_one();
}

void Workers::work() {
  pthread_setname_np(pthread_self(), thread_name_.substr(0, 15).c_str());
  take_main_threads_priority();
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_;
    has_work_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
    --idle_;
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
  }
}

}  // namespace stockade::net
