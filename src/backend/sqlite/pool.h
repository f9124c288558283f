#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/sqlite/database.h"

namespace stockade::backend::sqlite {

// The connections to one file. The budget bounds how many there are. Thread-safe.
class Pool {
 public:
  explicit Pool(std::string file) : file_(std::move(file)) {}

  // A connection on loan. What it has not committed is rolled back when it returns.
  class Lease {
   public:
    Lease(Pool& pool, std::unique_ptr<Database> database) : pool_(&pool), database_(std::move(database)) {}
    Lease(Lease&&) = default;
    ~Lease();

    Database& operator*() const { return *database_; }
    Database* operator->() const { return database_.get(); }

    // Starts a write transaction. Our own writers take turns here, where SQLite would have them poll.
    SqlResult<> begin_write(base::Instant deadline);

   private:
    Pool* pool_;
    std::unique_ptr<Database> database_;
    bool writing_ = false;
  };

  // Blocks.
  SqlResult<Lease> lease();

  // Interrupts what is running, and fails what comes later.
  void close() { closing_ = true; }
  bool closing() const { return closing_; }

  size_t connections() const { return connections_; }

 private:
  const std::string file_;
  std::atomic<bool> closing_ = false;
  std::atomic<size_t> connections_ = 0;

  std::mutex mutex_;  // Guards all below.
  std::vector<std::unique_ptr<Database>> idle_;
  std::condition_variable writer_left_;
  bool writer_inside_ = false;
};

}  // namespace stockade::backend::sqlite
