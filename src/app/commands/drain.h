#pragma once

#include <string>

#include "app/commands/admin_client.h"
#include "app/commands/terminal.h"

namespace stockade::app {

struct DrainOptions {
  AdminOptions admin;
  std::string name;
};

ExitCode run_drain_pause(const DrainOptions& options);
ExitCode run_drain_resume(const DrainOptions& options);

}  // namespace stockade::app
