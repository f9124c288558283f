#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "net/http_server.h"

namespace stockade::gateway {

// One JSON line a request, written by a thread of its own. When the output cannot keep up, lines are dropped
// and counted: no loop ever waits for it. Query strings and credentials are left out.
class AccessLog {
 public:
  // `path` is a file to append to, or "-" for standard output.
  static base::Result<std::unique_ptr<AccessLog>> open(const std::string& path);

  explicit AccessLog(net::Descriptor output);
  ~AccessLog();

  // From any thread.
  void add(const net::Request& request, const net::Answered& answered, const net::Ip& client,
           base::WallTime now);
  uint64_t dropped() const { return dropped_; }

 private:
  void write_lines();
  bool write_all(std::string_view lines);

  net::Descriptor output_;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::string pending_;  // Guarded by mutex_.

  std::thread writer_;
};

}  // namespace stockade::gateway
