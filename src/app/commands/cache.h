#pragma once

#include <vector>

#include "app/commands/admin_client.h"
#include "app/commands/terminal.h"

namespace stockade::app {

struct CachePurgeOptions {
  AdminOptions admin;
  std::vector<std::string> keys;
  std::vector<std::string> prefixes;
  std::vector<std::string> routes;
  std::vector<std::string> tags;
  bool all = false;
};

ExitCode run_cache_purge(const CachePurgeOptions& options);

}  // namespace stockade::app
