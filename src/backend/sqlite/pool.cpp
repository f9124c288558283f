#include "backend/sqlite/pool.h"

#include "backend/sql/reply.h"

namespace stockade::backend::sqlite {

SqlResult<Pool::Lease> Pool::lease() {
  while (true) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) break;
    std::unique_ptr<Database> database = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    // Otherwise we would go on serving a file that nobody else can see.
    if (!database->moved()) return Lease(*this, std::move(database));
    --connections_;
  }
  auto opened = Database::open(file_, closing_);
  if (!opened) return std::unexpected(std::move(opened.error()));
  ++connections_;
  return Lease(*this, std::move(*opened));
}

Pool::Lease::~Lease() {
  if (!database_) return;
  database_->set_deadline(base::Instant::max());
  if (database_->in_transaction() && !database_->command("rollback")) {
    database_.reset();
    --pool_->connections_;
  }
  const std::lock_guard lock(pool_->mutex_);
  if (database_) pool_->idle_.push_back(std::move(database_));
  if (!writing_) return;
  pool_->writer_inside_ = false;
  pool_->writer_left_.notify_one();
}

SqlResult<> Pool::Lease::begin_write(base::Instant deadline) {
  {
    std::unique_lock lock(pool_->mutex_);
    if (!pool_->writer_left_.wait_until(lock, deadline, [this] { return !pool_->writer_inside_; })) {
      return std::unexpected(
          make_sql_error(SqlFault::transient, SqlVerdict::timed_out, "SQLITE_BUSY", "database is locked"));
    }
    pool_->writer_inside_ = writing_ = true;
  }
  database_->set_deadline(deadline);
  // A drain deletes its messages on the strength of this commit.
  if (auto set = database_->command("pragma synchronous = full"); !set) return set;
  return database_->command("begin immediate");
}

}  // namespace stockade::backend::sqlite
