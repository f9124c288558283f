#pragma once

#include "journal/journal.h"
#include "journal/postgres_session.h"

namespace stockade::journal {

// The rows of queues that several nodes share. A commit is one statement, and fails unless each of its queues
// still has the fencing number in its Changes. Queues are made and claimed through PostgresCatalog.
class PostgresJournal final : public Journal {
 public:
  // The session outlives it.
  explicit PostgresJournal(PostgresSession& session) : session_(session) {}

  // Makes the tables if they are missing, and refuses a newer format.
  static base::Result<> prepare(PostgresSession& session);

  base::Result<std::vector<std::string>> read_definitions() override;
  base::Result<> read_log(uint64_t identity, const RecordReader& reader) override;
  base::Result<std::vector<queue::Segment>> read_segments(uint64_t identity, uint64_t first,
                                                          size_t max_bytes) override;
  base::Result<> commit(std::span<const queue::Changes> batch) override;
  Space space() override { return {}; }
  bool shrink() override { return false; }
  base::Result<uint64_t> back_up(const std::string& path) const override;

 private:
  PostgresSession& session_;
};

// The bytes of a row that starts with its key, checksum and bytes.
base::Result<std::string_view> checked_bytes(const Rows& rows, int row);

}  // namespace stockade::journal
