#pragma once

#include "app/commands/admin_client.h"
#include "app/commands/terminal.h"

namespace stockade::app {

struct BackupOptions {
  AdminOptions admin;
  std::string file;
};

ExitCode run_backup(const BackupOptions& options);

}  // namespace stockade::app
