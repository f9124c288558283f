#pragma once

#include <string>
#include <vector>

#include "app/commands/terminal.h"

namespace stockade::app {

// Zero or empty where the command line is silent.
struct StormOptions {
  static constexpr size_t max_clients = 60'000;  // About as many ports as one address has.
  static constexpr uint64_t max_requests = 1'000'000'000;

  std::string url;
  std::string method;
  std::vector<std::string> headers;
  std::string body;
  size_t clients = 1000;
  uint64_t requests = 0;
  uint64_t keys = 0;
  std::string rate;
  std::string duration;
  std::string timeout = "30s";
  size_t threads = 1;
  std::string ca_file;
  bool browsers = false;
  bool yes = false;
  bool json = false;
};

ExitCode run_storm(const StormOptions& options);

}  // namespace stockade::app
