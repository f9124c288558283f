#pragma once

#include <string>

#include "app/commands/terminal.h"

namespace stockade::app {

struct DemoOptions {
  size_t clients = 2000;
  bool json = false;
  bool watch = false;
  std::string admin = "127.0.0.1:0";
  std::string duration = "30m";
};

ExitCode run_demo(const DemoOptions& options);

}  // namespace stockade::app
