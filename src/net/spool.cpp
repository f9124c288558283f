#include "net/spool.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <tuple>
#include <vector>

#include "base/log.h"
#include "net/outbox.h"

namespace stockade::net {
namespace {

constexpr size_t max_memory_each = 2 * base::mib;
constexpr size_t max_memory_in_all = 32 * base::mib;
constexpr size_t file_read_size = 256 * base::kib;
constexpr size_t release_step = 8 * base::mib;
// The store refuses sends at min_free_space, so the spool must stop short of that.
constexpr uint64_t store_headroom_bytes = 64 * base::mib;

struct Allowance {
  std::mutex mutex;
  std::string directory = SpoolSettings{}.directory;  // Guarded by mutex.
  std::string problem;                                // Guarded by mutex.
  std::atomic<uint64_t> min_free_bytes = 0;
  std::atomic<uint64_t> max_disk_bytes = SpoolSettings{}.max_disk_bytes;
  std::atomic<uint64_t> disk_bytes = 0;
  std::atomic<uint64_t> memory_bytes = 0;
  std::atomic<uint64_t> refusals = 0;
} allowance;  // NOLINT(bugprone-throwing-static-initialization): only if there is no memory to start with.

std::string get_directory() {
  const std::lock_guard lock(allowance.mutex);
  return allowance.directory;
}

// Records whether a file could be created in `directory`, and logs a change.
void set_directory_error(const std::string& directory, int error_number) {
  const std::string problem =
      error_number == 0 ? ""
                        : fmt::format("cannot create a file in spool_directory {}: {}; large uploads get 503",
                                      directory, base::describe_errno(error_number));
  const std::lock_guard lock(allowance.mutex);
  if (std::exchange(allowance.problem, problem) != problem && !problem.empty())
    base::log_line(base::LogLevel::warning, problem);
}

base::Result<Descriptor> open_unlinked_file() {
  const std::string directory = get_directory();
  std::string path = directory + "/stockade-XXXXXX";
  Descriptor file(mkostemp(path.data(), O_CLOEXEC));
  const int error_number = file ? 0 : errno;
  set_directory_error(directory, error_number);
  if (!file) return base::fail("cannot create a spool file: {}", base::describe_errno(error_number));
  unlink(path.c_str());
  return file;
}

// Returns the problem, if any. It creates a file only if something is in doubt, so an idle server writes
// nothing to the disk.
std::string check_directory() {
  const auto get_problem = [] {
    const std::lock_guard lock(allowance.mutex);
    return allowance.problem;
  };
  if (get_problem().empty() && access(get_directory().c_str(), W_OK | X_OK) == 0) return {};
  return open_unlinked_file() ? std::string() : get_problem();
}

// Device numbers differ between overlays and subvolumes that share their free space, so sizes are compared.
bool is_same_file_system(const std::string& first_path, const std::string& second_path) {
  struct statvfs first{};
  struct statvfs second{};
  return statvfs(first_path.c_str(), &first) == 0 && statvfs(second_path.c_str(), &second) == 0 &&
         first.f_blocks != 0 && first.f_blocks * first.f_frsize == second.f_blocks * second.f_frsize;
}

bool has_free_space(int descriptor, uint64_t bytes) {
  const uint64_t min_free_bytes = allowance.min_free_bytes;
  struct statvfs disk{};
  return min_free_bytes == 0 || fstatvfs(descriptor, &disk) != 0 ||
         disk.f_bavail * disk.f_frsize >= min_free_bytes + bytes;
}

}  // namespace

void Spool::configure(const SpoolSettings& settings) {
  {
    const std::lock_guard lock(allowance.mutex);
    allowance.directory = settings.directory;
  }
  allowance.max_disk_bytes = settings.max_disk_bytes;
  allowance.min_free_bytes = is_same_file_system(settings.directory, settings.store_directory)
                                 ? settings.store_min_free_bytes + store_headroom_bytes
                                 : 0;
  std::ignore = open_unlinked_file();
}

void Spool::report(base::Report& report) {
  report.add("spool")
      .gauge("memory_bytes", "Bodies in transit, in memory.", static_cast<double>(allowance.memory_bytes))
      .gauge("disk_bytes", "Bodies in transit, on disk.", static_cast<double>(allowance.disk_bytes))
      .gauge("pinned_bytes", "Whole responses that slow readers keep in memory.",
             static_cast<double>(Outbox::get_pinned_bytes()))
      .counter("refusals", "Times that a body could not be spooled.", allowance.refusals)
      .problem = check_directory();
}

Spool::~Spool() {
  if (mapping_ != nullptr) munmap(mapping_, size_);
  allowance.memory_bytes -= memory_.size();
  allowance.disk_bytes -= file_size_ - released_;
}

base::Result<> Spool::append(std::string_view bytes) {
  if (!file_ && size_ + bytes.size() <= max_memory_each && allowance.memory_bytes < max_memory_in_all) {
    memory_ += bytes;
    allowance.memory_bytes += bytes.size();
  } else if (auto appended = append_to_file(bytes); !appended) {
    ++allowance.refusals;
    return appended;
  }
  size_ += bytes.size();
  return {};
}

base::Result<> Spool::append_to_file(std::string_view bytes) {
  const uint64_t more = memory_.size() + bytes.size();
  const uint64_t quarter = allowance.max_disk_bytes / 4;
  const bool is_download = use_ == Use::download;
  if (allowance.disk_bytes + more > (is_download ? 3 : 4) * quarter ||
      (is_download && file_size_ - released_ + more > quarter)) {
    return base::fail("the spool's {} are in use", base::format_bytes(allowance.max_disk_bytes));
  }
  auto file = file_ ? base::Result<Descriptor>() : open_unlinked_file();
  if (!file) return std::unexpected(file.error());
  const int descriptor = (file_ ? file_ : *file).get();
  if (!has_free_space(descriptor, more)) return base::fail("the spool must leave the store's min_free_space");
  uint64_t offset = file_size_;
  for (std::string_view part : {std::string_view(memory_), bytes}) {
    while (!part.empty()) {
      const ssize_t count = pwrite(descriptor, part.begin(), part.size(), static_cast<off_t>(offset));
      if (count < 0) return base::fail("cannot write a spool file: {}", base::describe_errno(errno));
      part.remove_prefix(count);
      offset += count;
    }
  }
  if (!file_) file_ = std::move(*file);
  allowance.disk_bytes += offset - std::exchange(file_size_, offset);
  allowance.memory_bytes -= memory_.size();
  std::string().swap(memory_);
  return {};
}

std::optional<std::string_view> Spool::read(uint64_t offset) const {
  if (!file_) return std::string_view(memory_).substr(offset);
  thread_local std::vector<char> buffer(file_read_size);
  const size_t wanted = std::min<uint64_t>(buffer.size(), size_ - offset);
  const ssize_t count = pread(file_.get(), buffer.data(), wanted, static_cast<off_t>(offset));
  if (count <= 0) return std::nullopt;
  return std::string_view(buffer.data(), count);
}

void Spool::release_before(uint64_t offset) {
  if (!file_ || offset < released_ + release_step) return;
  if (fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(released_),
                release_step) != 0) {
    return;
  }
  released_ += release_step;
  allowance.disk_bytes -= release_step;
}

base::Result<std::string_view> Spool::contents() {
  if (!file_) return memory_;
  void* mapping = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.get(), 0);
  if (mapping == MAP_FAILED) return base::fail("cannot map a spool file: {}", base::describe_errno(errno));
  mapping_ = mapping;
  return std::string_view(static_cast<const char*>(mapping_), size_);
}

}  // namespace stockade::net
