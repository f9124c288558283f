#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/metrics.h"
#include "base/text.h"
#include "net/descriptor.h"

namespace stockade::net {

struct SpoolSettings {
  std::string directory = "/var/tmp";
  uint64_t max_disk_bytes = 8 * base::gib;
  // While `directory` is on the same file system as `store_directory`, this much of it is left free.
  std::string store_directory;
  uint64_t store_min_free_bytes = 0;

  bool operator==(const SpoolSettings&) const = default;
};

// A body on its way between a fast party and a slow one, so that the fast one need not wait. It stays in
// memory while it is small and all spools together are, and otherwise moves to an unlinked file. The file is
// never synced, so its writes end in the page cache. Used by one thread at a time.
class Spool {
 public:
  // For the whole process. A directory that cannot be written is logged, and is a problem in the report.
  static void configure(const SpoolSettings& settings);
  static void report(base::Report& report);

  // A download can be paced instead, and an upload cannot: so downloads leave a quarter of the disk
  // allowance, and each takes a quarter at most.
  enum class Use { upload, download };

  explicit Spool(Use use) : use_(use) {}
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  // Fails, taking nothing, when the disk allowance is spent or the file cannot be written.
  base::Result<> append(std::string_view bytes);

  uint64_t size() const { return size_; }

  // Some of the bytes from `offset`, valid until this thread's next call. Nothing if the file cannot be read.
  std::optional<std::string_view> read(uint64_t offset) const;

  // Bytes before `offset` will not be read again.
  void release_before(uint64_t offset);

  // Everything, once it is all there. A file is mapped, so only the pages that are touched take memory.
  base::Result<std::string_view> contents();

 private:
  base::Result<> append_to_file(std::string_view bytes);

  const Use use_;
  std::string memory_;
  Descriptor file_;
  void* mapping_ = nullptr;
  uint64_t size_ = 0;
  uint64_t file_size_ = 0;
  uint64_t released_ = 0;
};

}  // namespace stockade::net
