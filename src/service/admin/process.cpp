#include "service/admin/process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ctime>

#include "base/file.h"
#include "base/text.h"

namespace stockade::service {
namespace {

const base::WallTime process_started = base::wall_now();

double resident_bytes() {
  const std::string sizes = base::read_file("/proc/self/statm", base::kib).value_or("");
  std::string_view rest = sizes;
  base::take_until(rest, ' ');
  return base::parse_number<double>(base::take_until(rest, ' ')).value_or(0) * getpagesize();
}

}  // namespace

void report_process(base::Report& report) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  report.add("process")
      .gauge("resident_memory_bytes", "Memory in use.", resident_bytes())
      .gauge("max_fds", "The limit on open files and sockets.", static_cast<double>(descriptors.rlim_cur))
      .gauge("start_time_seconds", "When the process started, in Unix time.",
             base::to_seconds(process_started.time_since_epoch()));
}

base::Duration process_cpu_time() {
  timespec spent{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &spent);
  return std::chrono::seconds(spent.tv_sec) + base::Duration(spent.tv_nsec);
}

}  // namespace stockade::service
