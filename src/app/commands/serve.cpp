#include "app/commands/serve.h"

#include <cstdlib>

#include "app/commands/signals.h"
#include "app/server.h"
#include "base/json_writer.h"
#include "base/log.h"

namespace stockade::app {
namespace {

using base::LogLevel;

// The options go through the same readers as a file, and so have the same defaults and checks.
base::Result<Config> configuration_from(const ServeOptions& options) {
  std::string toml;
  const auto set = [&](std::string_view key, std::string_view value) {
    if (value.empty()) return;
    base::append(toml, key, '=');
    base::append_json_string(toml, base::printable(value));
    toml += '\n';
  };
  const bool shields = !options.origin.empty();
  set(shields ? "gateway.listen" : "sqs.listen", options.listen);
  set("admin.listen", options.admin);
  if (std::getenv("STOCKADE_ADMIN_TOKEN") != nullptr) set("admin.token", "${STOCKADE_ADMIN_TOKEN}");
  if (shields) {
    set("backends.origin.url", with_scheme(options.origin));
    set("backends.origin.max_concurrency", options.max_concurrency);
    toml += "[[routes]]\n";
    set("path", "/*");
    set("backend", "origin");
    set("ttl", options.ttl);
  }

  auto config = parse_config(toml, "");
  if (config && shields) {
    config->has_queues = false;
    config->gateway.spool.store_directory.clear();
  }
  return config;
}

void log_warnings(const Config& config) {
  for (const std::string& warning : config.warnings) base::log_line(LogLevel::warning, warning);
}

void reload(Server& server, const ServeOptions& options) {
  if (options.file.empty()) return base::log_line(LogLevel::warning, "reload refused; there is no file");
  auto next = load_config(options.file);
  if (next && next->is_blank)
    next = base::fail("{} is empty, which would remove every setting", options.file);
  if (next) log_warnings(*next);
  const base::Result<> taken = server.reload(std::move(next));
  if (taken) return base::log_line(LogLevel::info, "reloaded");
  for (std::string_view rest = taken.error().message; !rest.empty();)
    base::log_line(LogLevel::error, base::take_until(rest, '\n'));
  base::log_line(LogLevel::error, "reload refused; nothing has changed");
}

}  // namespace

ExitCode run_serve(const ServeOptions& options) {
  const Signals signals{SIGHUP, SIGINT, SIGTERM};
  auto config = options.file.empty() ? configuration_from(options) : load_config(options.file);
  if (!config) return complain(config.error(), options.file.empty() ? exit_usage : exit_failed);
  base::configure_log(config->process.log_level, config->process.log_format);
  log_warnings(*config);
  auto server = Server::start(std::move(*config));
  if (!server) return complain(server.error());
  base::log_line(LogLevel::info, "ready");

  while (signals.wait() == SIGHUP) reload(**server, options);

  base::log_line(LogLevel::info, "shutting down");
  Signals::release({SIGINT});
  (*server)->shut_down();
  server->reset();
  base::log_line(LogLevel::info, "stopped");
  return exit_ok;
}

}  // namespace stockade::app
