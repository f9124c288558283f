#include "service/drain/aws/command_output.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/text.h"
#include "net/descriptor.h"
#include "service/drain/aws/redaction.h"

namespace stockade::drain {
namespace {

// In a process group of its own, and with none of the server's blocked signals.
base::Result<pid_t> spawn_shell(std::string command, int output, int error_output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, error_output, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  std::string shell = "/bin/sh";
  std::string option = "-c";
  const std::array<char*, 4> arguments{shell.data(), option.data(), command.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, shell.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) return base::fail("could not be started: {}", base::describe_errno(error));
  return child;
}

constexpr size_t max_output_bytes = 64 * base::kib;

// One output stream of the child.
struct OutputPipe {
  OutputPipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    reader = net::Descriptor(ends[0]);
    writer = net::Descriptor(ends[1]);
  }

  // Returns whether there was anything to read. Text past the limit is discarded.
  bool read_available() {
    std::array<char, 4096> buffer{};
    pollfd readable{.fd = reader.get(), .events = POLLIN};
    const ssize_t size = poll(&readable, 1, 0) > 0 ? read(reader.get(), buffer.data(), buffer.size()) : 0;
    if (size > 0 && text.size() < max_output_bytes) text.append(buffer.data(), size);
    return size > 0;
  }

  net::Descriptor reader;
  net::Descriptor writer;
  std::string text;
};

// Returns whether the child has exited. It is not reaped, so its id stays valid for kill().
bool collect_output(pid_t child, OutputPipe& output, OutputPipe& errors, base::Instant deadline) {
  while (base::now() < deadline && output.text.size() < max_output_bytes) {
    siginfo_t state{};
    const bool exited = waitid(P_PID, child, &state, WEXITED | WNOHANG | WNOWAIT) != 0 || state.si_pid != 0;
    const bool has_output = output.read_available();
    if (errors.read_available() || has_output) continue;
    if (exited) return true;
    std::this_thread::sleep_for(5ms);
  }
  return false;
}

}  // namespace

base::Result<std::string> command_output(std::string command, base::Duration timeout,
                                         const std::stop_token& stop) {
  OutputPipe output;
  OutputPipe errors;
  if (!output.reader || !errors.reader) return base::fail("has no pipe: {}", base::describe_errno(errno));
  const auto child = spawn_shell(std::move(command), output.writer.get(), errors.writer.get());
  if (!child) return std::unexpected(child.error());

  const auto kill_child = [&] { kill(-*child, SIGKILL); };
  bool exited = false;
  {
    const std::stop_callback on_stop(stop, kill_child);
    exited = collect_output(*child, output, errors, base::now() + timeout);
  }
  if (!exited) kill_child();
  int status = 0;
  waitpid(*child, &status, 0);

  if (output.text.size() >= max_output_bytes) return base::fail("printed too much");
  if (exited && status == 0) return std::move(output.text);
  const std::string cause = base::trim(errors.text).empty() ? "" : ": " + redact_error_text(errors.text);
  if (!exited) return base::fail("did not finish in {}{}", base::format_duration(timeout), cause);
  return base::fail("failed with status {}{}", WIFEXITED(status) ? WEXITSTATUS(status) : status, cause);
}

}  // namespace stockade::drain
