#include "app/commands/backup.h"

#include <filesystem>

#include "base/text.h"

namespace stockade::app {

ExitCode run_backup(const BackupOptions& options) {
  const auto client = AdminClient::make(options.admin);
  if (!client) return complain(client.error());
  std::error_code ignored;
  const std::string file = std::filesystem::absolute(options.file, ignored);
  const auto answer = client->post("/api/store/backup", {{"file", file}}, {}, 24h);
  if (!answer) return complain(answer.error());
  print_line(options.admin.json ? *answer
                                : "The server wrote a copy of its store to " + base::printable(file));
  return exit_ok;
}

}  // namespace stockade::app
