#include "journal/sqlite_store_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <array>
#include <filesystem>

namespace stockade::journal {
namespace {

constexpr std::string_view application_tag = "Stkd";
constexpr int64_t application_id = 0x53746b64;  // The same, as a number.
constexpr int64_t format_version = 1;

// Debian builds SQLite to overwrite what is deleted, which would write every body twice.
constexpr const char* connection_settings = R"(
  pragma synchronous = full;
  pragma secure_delete = off;
  pragma cache_size = -16384;
  pragma wal_autocheckpoint = 4096;
  pragma journal_size_limit = 33554432;
)";

uint64_t file_size(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? status.st_size : 0;
}

bool file_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

// SQLite puts its log beside the target of a link. And to it, relative names such as ":memory:" and
// "file:..." would not mean the file that is locked.
std::string resolved_path(const std::string& path) {
  std::error_code error;
  std::filesystem::path target = std::filesystem::path(".") / path;
  // weakly_canonical() leaves a link to a file that is yet to be made.
  for (int hops = 0; hops < 40 && std::filesystem::is_symlink(target, error); ++hops)
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
  std::string resolved = std::filesystem::weakly_canonical(target, error);
  if (error) throw Failure(error.message());
  return resolved;
}

void sync_path(const std::string& path) {
  const net::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file || fsync(file.get()) != 0) throw_errno();
}

// A file that `fill` writes appears at `path` whole or not at all. False if there is one already.
bool make_whole_file(const std::string& path, auto fill) {
  if (file_exists(path)) return false;
  std::string partial = path + ".partial-XXXXXX";
  if (!net::Descriptor(mkostemp(partial.data(), O_CLOEXEC))) throw_errno();
  const std::unique_ptr<const char, int (*)(const char*)> remover(partial.c_str(), unlink);
  fill(partial);
  sync_path(partial);
  int result = renameat2(AT_FDCWD, partial.c_str(), AT_FDCWD, path.c_str(), RENAME_NOREPLACE);
  // NFS, for one, has links but not that flag.
  if (result != 0 && errno == EINVAL) result = link(partial.c_str(), path.c_str());
  if (result != 0 && errno == EEXIST) return false;
  if (result != 0) throw_errno();
  sync_path(path.substr(0, path.rfind('/') + 1) + ".");
  return true;
}

net::Descriptor lock_store(const std::string& path, const char* schema) {
  if (!file_exists(path) && file_size(path + "-wal") > 0)
    throw_damaged("it is gone, but its -wal file is not");
  make_whole_file(path, [&](const std::string& partial) {
    Database(partial, nullptr)
        .execute(fmt::format("pragma journal_mode = off; pragma synchronous = off;"
                             "pragma auto_vacuum = incremental; {} pragma application_id = {};"
                             "pragma user_version = {}",
                             schema, application_id, format_version)
                     .c_str());
  });
  net::Descriptor file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!file) throw_errno();
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) throw Failure("another Stockade process is using it");
  throw_errno();
}

// What must be judged before SQLite sees the files. It would take an empty one for new and delete its log,
// recover another program's, and apply any log that it finds.
WalState inspect_files(const std::string& path, const net::Descriptor& file) {
  std::array<char, 100> bytes{};
  const ssize_t size = pread(file.get(), bytes.data(), bytes.size(), 0);
  if (size < 0) throw_errno();
  if (size == 0) throw Failure("it is empty; restore it from a backup, or remove it to start with no queues");
  const std::string_view header(bytes.data(), size);
  if (header.size() < bytes.size() || !header.starts_with("SQLite format 3"))
    throw_damaged("it does not begin as a database does");
  if (header.substr(68, 4) != application_tag) throw Failure("it is some other database, not a queue store");

  const WalState wal = inspect_wal(path);
  const bool has_used_a_wal = header[18] == 2;
  if (wal != WalState::none && !has_used_a_wal)
    throw Failure("its -wal file belongs to another store; if this one is a backup, move that file away");
  if (wal == WalState::incomplete) throw_damaged("its -wal file has lost commits");
  return wal;
}

}  // namespace

StoreFile::StoreFile(const std::string& path, const char* vfs, const char* schema)
    : path_(resolved_path(path)),
      vfs_(vfs),
      lock_(lock_store(path_, schema)),
      wal_at_start_(inspect_files(path_, lock_)),
      database_(path_, vfs_.name()) {
  keep_wal_on_close(file_size(path_ + "-wal") > 0);
  if (const int64_t version = database_.number("pragma user_version"); version > format_version) {
    throw Failure(
        fmt::format("it has format {}, and this release reads up to format {}; use a newer Stockade", version,
                    format_version));
  }
  if (database_.number("select count(*) from sqlite_schema where name = 'migrated'") > 0) {
    throw Failure(
        "it was migrated to PostgreSQL, and would deliver its messages a second time. Set [store] url to "
        "that "
        "database. To use the file all the same, run sqlite3 FILE 'drop view migrated'");
  }
  if (wal_at_start_ == WalState::none &&
      database_.number("select count(*) from sqlite_schema where name = 'unclosed'") > 0) {
    throw Failure(
        "it may be damaged: it was not closed, and its -wal file is missing or unreadable. Put that file "
        "back, or restore a backup. If another program copied the store or closed it last, nothing is lost: "
        "run sqlite3 FILE 'drop view unclosed'");
  }
  database_.execute(connection_settings);
}

StoreFile::~StoreFile() {
  if (is_writing_ &&
      sqlite3_exec(database_.get(), "drop view unclosed", nullptr, nullptr, nullptr) == SQLITE_OK)
    keep_wal_on_close(false);
}

void StoreFile::keep_wal_on_close(bool keep) const {
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep ? 1 : 0, nullptr);
}

void StoreFile::mark_unclosed() {
  keep_wal_on_close(true);
  database_.execute("pragma journal_mode = wal; create view if not exists unclosed as select 1 where 0");
  is_writing_ = true;
  // This takes the mark to the main file. It also rewrites any commit whose sync failed in an earlier run,
  // which may be in the kernel's memory alone. On a full disk it fails, and a later checkpoint does both.
  sqlite3_wal_checkpoint(database_.get(), nullptr);
}

void StoreFile::mark_migrated() {
  begin_writing();
  database_.execute("create view migrated as select 1 where 0");
}

uint64_t StoreFile::used_bytes() const { return file_size(path_) + file_size(path_ + "-wal"); }

std::optional<uint64_t> StoreFile::free_disk_bytes() const {
  struct statvfs disk{};
  if (fstatvfs(lock_.get(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return disk.f_bavail * disk.f_frsize;
}

uint64_t StoreFile::back_up(const std::string& path) const {
  const bool made = make_whole_file(path, [this](const std::string& partial) {
    Statement(Database(path_, nullptr).get(), "vacuum into cast(? as text)").run(partial);
    Database(partial, nullptr).execute("pragma journal_mode = off; drop view if exists unclosed");
  });
  if (!made) throw Failure("the file exists already");
  return file_size(path);
}

}  // namespace stockade::journal
