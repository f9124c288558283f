#include "journal/gathering_vfs.h"

#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "base/error.h"

namespace stockade::journal {
namespace {

// Takes the place of an open log's table of methods.
struct GatheredLog {
  sqlite3_io_methods methods;  // First, so that the file's pointer to it leads here.
  const sqlite3_io_methods* beneath;
  sqlite3_int64 offset = 0;
  int size = 0;
  // More than any page, and less than the 128 KiB that SQLite's own VFS can write at once.
  std::array<char, 120 * 1024> bytes{};

  static GatheredLog& of(sqlite3_file* file) {
    return *reinterpret_cast<GatheredLog*>(const_cast<sqlite3_io_methods*>(file->pMethods));
  }

  int flush(sqlite3_file* file) {
    return size == 0 ? SQLITE_OK : beneath->xWrite(file, bytes.data(), std::exchange(size, 0), offset);
  }
};

int gather_write(sqlite3_file* file, const void* data, int size, sqlite3_int64 offset) {
  GatheredLog& log = GatheredLog::of(file);
  if (offset != log.offset + log.size || std::cmp_greater(log.size + size, log.bytes.size())) {
    if (const int flushed = log.flush(file); flushed != SQLITE_OK) return flushed;
    log.offset = offset;
  }
  std::memcpy(&log.bytes[log.size], data, size);
  log.size += size;
  return SQLITE_OK;
}

template <auto Method, class... Arguments>
int after_flush(sqlite3_file* file, Arguments... arguments) {
  GatheredLog& log = GatheredLog::of(file);
  const int flushed = log.flush(file);
  return flushed == SQLITE_OK ? (log.beneath->*Method)(file, arguments...) : flushed;
}

// What is still gathered belongs to no commit.
int close_gathered(sqlite3_file* file) {
  const std::unique_ptr<GatheredLog> log(&GatheredLog::of(file));
  file->pMethods = log->beneath;
  return log->beneath->xClose(file);
}

}  // namespace

GatheringVfs::GatheringVfs(const char* beneath)
    : name_(fmt::format("gathering-{}", static_cast<void*>(this))), layer_{{}, sqlite3_vfs_find(beneath)} {
  base::invariant(layer_.beneath != nullptr, "the VFS exists");
  layer_.vfs = *layer_.beneath;
  layer_.vfs.zName = name();
  layer_.vfs.xOpen = open;
  sqlite3_vfs_register(&layer_.vfs, 0);
}

GatheringVfs::~GatheringVfs() { sqlite3_vfs_unregister(&layer_.vfs); }

int GatheringVfs::open(sqlite3_vfs* vfs, const char* path, sqlite3_file* file, int flags, int* out_flags) {
  sqlite3_vfs* beneath = reinterpret_cast<Layer*>(vfs)->beneath;
  const int result = beneath->xOpen(beneath, path, file, flags, out_flags);
  if (result != SQLITE_OK || (flags & SQLITE_OPEN_WAL) == 0) return result;
  auto log = std::make_unique<GatheredLog>(GatheredLog{*file->pMethods, file->pMethods});
  log->methods.xWrite = gather_write;
  log->methods.xRead = after_flush<&sqlite3_io_methods::xRead>;
  log->methods.xTruncate = after_flush<&sqlite3_io_methods::xTruncate>;
  log->methods.xSync = after_flush<&sqlite3_io_methods::xSync>;
  log->methods.xFileSize = after_flush<&sqlite3_io_methods::xFileSize>;
  log->methods.xClose = close_gathered;
  file->pMethods = &log.release()->methods;
  return result;
}

}  // namespace stockade::journal
