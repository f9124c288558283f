#pragma once

#include <string>

#include "app/commands/terminal.h"

namespace stockade::app {

struct CheckOptions {
  std::string file = "stockade.toml";
  bool offline = false;  // Contact no backend.
  bool json = false;
};

ExitCode run_check(const CheckOptions& options);

}  // namespace stockade::app
