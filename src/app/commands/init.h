#pragma once

#include <string>

#include "app/commands/terminal.h"

namespace stockade::app {

struct InitOptions {
  std::string file = "stockade.toml";  // "-" for standard output.
  std::string origin = "http://127.0.0.1:3000";
  bool force = false;
};

ExitCode run_init(const InitOptions& options);

}  // namespace stockade::app
