#pragma once

#include <string>

#include "app/commands/admin_client.h"
#include "app/commands/terminal.h"

namespace stockade::app {

// For every `stockade queue` command; each reads the members that it has options for.
struct QueueOptions {
  AdminOptions admin;
  std::string queue;

  std::string file;  // Empty or "-" for standard input.
  std::string group;
  std::string group_key;
  bool skip_bad = false;

  uint64_t limit = 10;
  uint64_t after = 0;

  std::string to;
  std::string rate;
  bool detach = false;
  bool cancel = false;

  bool yes = false;

  std::string message_id;
};

ExitCode run_queue_list(const QueueOptions& options);
ExitCode run_queue_send(const QueueOptions& options);
ExitCode run_queue_peek(const QueueOptions& options);
ExitCode run_queue_redrive(const QueueOptions& options);
ExitCode run_queue_purge(const QueueOptions& options);
ExitCode run_queue_delete(const QueueOptions& options);
ExitCode run_queue_dead_letter(const QueueOptions& options);

}  // namespace stockade::app
