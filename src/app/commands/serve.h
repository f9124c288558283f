#pragma once

#include <string>

#include "app/commands/terminal.h"

namespace stockade::app {

struct ServeOptions {
  std::string file;

  // In place of a file. Each is empty if it was not given.
  std::string origin;
  std::string listen;
  std::string admin;
  std::string max_concurrency;
  std::string ttl;
};

ExitCode run_serve(const ServeOptions& options);

}  // namespace stockade::app
