#include "journal/sqlite_journal.h"

#include <unordered_map>
#include <utility>

#include "journal/sqlite_store_file.h"

namespace stockade::journal {
namespace {

// A row's key is its queue's slot and then its own number, so one B-tree keeps each queue's rows together.
constexpr unsigned number_bits = 44;
constexpr uint64_t max_number = (uint64_t{1} << number_bits) - 1;
constexpr uint64_t max_slot = INT64_MAX >> number_bits;

constexpr const char* schema = R"(
  create table queues (key integer primary key, checksum integer not null, bytes blob not null,
                       identity integer not null) strict;
  create table records (key integer primary key, checksum integer not null, bytes blob not null) strict;
  create table segments (key integer primary key, checksum integer not null, bytes blob not null) strict;
)";

class SqliteJournal final : public Journal {
 public:
  SqliteJournal(std::string subject, const std::string& path, const char* vfs)
      : subject_(std::move(subject)), file_(path, vfs, schema) {}

  base::Result<std::vector<std::string>> read_definitions() override {
    return guarded(subject_, [this] {
      check_tables();
      std::vector<std::string> definitions;
      slots_.clear();
      free_slots_.clear();
      next_slot_ = 0;
      Statement select(database_.get(), "select key, checksum, bytes, identity from queues order by key");
      select.query([&] {
        definitions.emplace_back(select.checked_bytes());
        const uint64_t slot = slots_[select.number(3)] = select.number(0);
        if (slot > max_slot) throw_damaged("a queue's key is out of range");
        while (next_slot_ < slot) free_slots_.push_back(next_slot_++);
        ++next_slot_;
        return true;
      });
      return definitions;
    });
  }

  base::Result<> read_log(uint64_t identity, const RecordReader& reader) override {
    return guarded(subject_, [&] {
      records_.scan(base_key(identity), 0, [&](uint64_t position, std::string_view records) {
        if (const auto read = reader(position, records); !read) throw_damaged(read.error().message);
        return true;
      });
    });
  }

  base::Result<std::vector<queue::Segment>> read_segments(uint64_t identity, uint64_t first,
                                                          size_t max_bytes) override {
    return guarded(subject_, [&] {
      std::vector<queue::Segment> found;
      size_t total = 0;
      segments_.scan(base_key(identity), first, [&](uint64_t number, std::string_view bytes) {
        found.push_back({number, std::make_shared<const std::string>(bytes)});
        return (total += bytes.size()) <= max_bytes;
      });

      return found;
    });
  }

  base::Result<> commit(std::span<const queue::Changes> batch) override {
    auto committed = guarded(subject_, [&] {
      file_.begin_writing();
      begin_.run();
      for (const queue::Changes& changes : batch) write(changes);
      commit_.run();
    });
    if (!committed) {
      sqlite3_exec(database_.get(), "rollback", nullptr, nullptr, nullptr);
      // On a full disk, this lets the next commit reuse the write-ahead log from its start.
      sqlite3_wal_checkpoint(database_.get(), nullptr);
    }
    return committed;
  }

  Space space() override {
    Space space{.used_bytes = file_.used_bytes()};
    if (const auto on_disk = file_.free_disk_bytes()) {
      space.free_bytes = *on_disk;
      space.free_bytes += guarded(subject_, [this] {
                            return free_pages() * database_.number("pragma page_size");
                          }).value_or(0);
    }
    return space;
  }

  // Free pages are what a busy store writes into, so some are always kept.
  bool shrink() override {
    const auto has_excess = [this] {
      return free_pages() > 1024 + database_.number("pragma page_count") / 4;
    };
    const auto more = guarded(subject_, [&] {
      if (!has_excess()) return false;
      database_.execute("pragma incremental_vacuum(512)");
      if (has_excess()) return true;
      sqlite3_wal_checkpoint(database_.get(), nullptr);
      return false;
    });
    return more.value_or(false);
  }

  base::Result<uint64_t> back_up(const std::string& path) const override {
    return guarded("cannot back up to " + path, [&] { return file_.back_up(path); });
  }

 private:
  // The log and the segments are stored alike.
  class Table {
   public:
    Table(const Database& database, std::string_view name)
        : insert_(database.get(), fmt::format("insert into {} values (?, ?, ?)", name).c_str()),
          erase_(database.get(), fmt::format("delete from {} where key between ? and ?", name).c_str()),
          select_(database.get(),
                  fmt::format("select * from {} where key between ? and ? order by key", name).c_str()) {}

    void insert(uint64_t base, uint64_t number, std::string_view bytes) {
      if (number > max_number) throw Failure("a queue has used up its row numbers");
      insert_.run(base + number, checksum(base + number, bytes), bytes);
    }

    void erase(uint64_t base, uint64_t first, uint64_t last) { erase_.run(base + first, base + last); }

    void scan(uint64_t base, uint64_t first, auto visit) {
      select_.query([&] { return visit(select_.number(0) - base, select_.checked_bytes()); }, base + first,
                    base + max_number);
    }

   private:
    Statement insert_;
    Statement erase_;
    Statement select_;
  };

  // A row's checksum cannot show that the row has gone missing. Bodies are checked when they are read.
  void check_tables() const {
    for (const std::string_view table : {"queues", "records"}) {
      const std::string check = fmt::format("select quick_check = 'ok' from pragma_quick_check('{}')", table);
      if (database_.number(check.c_str()) == 0)
        throw_damaged(fmt::format("its table of {} is malformed", table));
    }
    const std::string strays = fmt::format(
        "select count(*) from records where key >> {} not in (select key from queues)", number_bits);
    if (database_.number(strays.c_str()) > 0) throw_damaged("some of its records belong to no queue");
  }

  int64_t free_pages() const { return database_.number("pragma freelist_count"); }

  uint64_t base_key(uint64_t identity) const {
    const auto found = slots_.find(identity);
    if (found == slots_.end()) throw_damaged("a queue's row names another queue");
    return found->second << number_bits;
  }

  uint64_t slot_for(uint64_t identity) {
    if (const auto found = slots_.find(identity); found != slots_.end()) return found->second;
    if (free_slots_.empty()) free_slots_.push_back(next_slot_++);
    const uint64_t slot = slots_[identity] = free_slots_.back();
    free_slots_.pop_back();
    if (slot > max_slot) throw Failure("it has too many queues");
    return slot;
  }

  // Rows are dropped first, so that the new ones take over their pages.
  void write(const queue::Changes& changes) {
    const uint64_t slot = slot_for(changes.identity);
    const uint64_t base = slot << number_bits;
    if (changes.destroyed) {
      records_.erase(base, 0, max_number);
      segments_.erase(base, 0, max_number);
      undefine_.run(slot);
      slots_.erase(changes.identity);
      return free_slots_.push_back(slot);
    }
    if (changes.definition)
      define_.run(slot, checksum(slot, *changes.definition), *changes.definition, changes.identity);

    changes.each_dropped_run([&](uint64_t first, uint64_t last) { segments_.erase(base, first, last); });
    if (changes.drop_records_below > 0U) records_.erase(base, 0, *changes.drop_records_below - 1);

    for (const queue::Segment& segment : changes.segments)
      segments_.insert(base, segment.number, *segment.bytes);
    if (!changes.records.empty()) records_.insert(base, changes.position, changes.records);
  }

  const std::string subject_;
  StoreFile file_;
  const Database& database_ = file_.database();
  Statement begin_{database_.get(), "begin immediate"};
  Statement commit_{database_.get(), "commit"};
  Statement define_{database_.get(), "replace into queues values (?, ?, ?, ?)"};
  Statement undefine_{database_.get(), "delete from queues where key = ?"};
  Table records_{database_, "records"};
  Table segments_{database_, "segments"};

  std::unordered_map<uint64_t, uint64_t> slots_;  // By identity.
  std::vector<uint64_t> free_slots_;
  uint64_t next_slot_ = 0;
};

}  // namespace

base::Result<std::unique_ptr<Journal>> open_sqlite_journal(const std::string& path, const char* vfs) {
  const std::string subject = "queue store " + path;
  return guarded(subject, [&]() -> std::unique_ptr<Journal> {
    return std::make_unique<SqliteJournal>(subject, path, vfs);
  });
}

base::Result<> mark_sqlite_store_migrated(const std::string& path) {
  return guarded("queue store " + path, [&] { StoreFile(path, nullptr, schema).mark_migrated(); });
}

}  // namespace stockade::journal
