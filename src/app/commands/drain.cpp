#include "app/commands/drain.h"

#include "base/text.h"

namespace stockade::app {
namespace {

ExitCode run_drain_command(const DrainOptions& options, std::string_view path, std::string_view outcome) {
  const auto client = AdminClient::make(options.admin);
  if (!client) return complain(client.error());
  const auto response = client->post(path, {{"drain", options.name}});
  if (!response) return complain(response.error());
  print_line(options.admin.json ? std::string(base::trim(*response))
                                : fmt::format("{} drain {}", outcome, base::printable(options.name)));
  return exit_ok;
}

}  // namespace

ExitCode run_drain_pause(const DrainOptions& options) {
  return run_drain_command(options, "/api/drains/pause", "paused");
}

ExitCode run_drain_resume(const DrainOptions& options) {
  return run_drain_command(options, "/api/drains/resume", "resumed");
}

}  // namespace stockade::app
