#pragma once

#include <optional>

#include "journal/gathering_vfs.h"
#include "journal/sqlite_handles.h"
#include "journal/sqlite_wal.h"
#include "net/descriptor.h"

namespace stockade::journal {

// The files of an SQLite store: making them, locking them, and refusing any that cannot be trusted. Whatever
// fails throws Failure.
//
// After a crash the newest commits are in the -wal file alone, and SQLite would not miss it. So from the
// first write until an orderly close, the main file holds an empty view named `unclosed`, and is refused
// without its log.
class StoreFile {
 public:
  // `schema` is run if there is no file yet. One that exists is left as it is until begin_writing().
  StoreFile(const std::string& path, const char* vfs, const char* schema);
  ~StoreFile();

  const Database& database() const { return database_; }

  // Before each write.
  void begin_writing() {
    if (!is_writing_) mark_unclosed();
  }

  // From now on the file is refused.
  void mark_migrated();

  uint64_t used_bytes() const;
  // Nothing if the file system does not say.
  std::optional<uint64_t> free_disk_bytes() const;

  // From any thread. Returns the size of the copy.
  uint64_t back_up(const std::string& path) const;

 private:
  void mark_unclosed();
  void keep_wal_on_close(bool keep) const;

  const std::string path_;
  GatheringVfs vfs_;
  // Closed after the database, because closing any descriptor of a file drops SQLite's own locks on it.
  const net::Descriptor lock_;
  const WalState wal_at_start_;
  const Database database_;
  bool is_writing_ = false;
};

}  // namespace stockade::journal
