#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "net/loop.h"

namespace stockade::net {

// Threads for calls that block: DNS, SQLite, a PostgreSQL cancel. They start as they are needed.
// Callers bound how much they submit. Destruction finishes what was submitted.
class Workers {
 public:
  Workers(std::string thread_name, size_t max_threads);
  ~Workers();

  // From any thread.
  void submit(Task task);

 private:
  void work();

  const std::string thread_name_;
  const size_t max_threads_;

  std::mutex mutex_;  // Guards all below.
  std::condition_variable has_work_;
  std::deque<Task> tasks_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace stockade::net
