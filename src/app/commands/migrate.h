#pragma once

#include "app/commands/terminal.h"

namespace stockade::app {

struct MigrateOptions {
  std::string store;
  std::string file = "stockade.toml";
};

ExitCode run_migrate(const MigrateOptions& options);

}  // namespace stockade::app
