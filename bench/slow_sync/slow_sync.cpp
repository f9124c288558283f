// Preloaded into a server, makes each sync take 2 ms longer, as on network storage.

#include <sys/syscall.h>
#include <unistd.h>

namespace {

int sync_slowly(long call, int descriptor) {
  ::usleep(2000);
  return static_cast<int>(::syscall(call, descriptor));
}

}  // namespace

extern "C" int fsync(int descriptor) { return sync_slowly(SYS_fsync, descriptor); }
extern "C" int fdatasync(int descriptor) { return sync_slowly(SYS_fdatasync, descriptor); }
