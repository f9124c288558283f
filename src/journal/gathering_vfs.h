#pragma once

#include <sqlite3.h>

#include <string>

namespace stockade::journal {

// An SQLite VFS over another, which joins consecutive writes to the write-ahead log. SQLite makes two system
// calls for each page of a commit; this makes about one for the commit.
//
// It needs synchronous = full: the sync sends what is gathered before any other connection can look for it,
// and a write that fails makes the sync fail.
class GatheringVfs {
 public:
  // Null names the default VFS.
  explicit GatheringVfs(const char* beneath);
  ~GatheringVfs();
  GatheringVfs(const GatheringVfs&) = delete;
  GatheringVfs& operator=(const GatheringVfs&) = delete;

  const char* name() const { return name_.c_str(); }

 private:
  struct Layer {
    sqlite3_vfs vfs;  // First, so that SQLite's pointer to it leads here.
    sqlite3_vfs* beneath;
  };

  static int open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* out_flags);

  const std::string name_;
  Layer layer_;
};

}  // namespace stockade::journal
