#include "app/commands/migrate.h"

#include <unistd.h>

#include "app/config/config.h"
#include "journal/postgres_catalog.h"
#include "journal/sqlite_journal.h"

namespace stockade::app {

ExitCode run_migrate(const MigrateOptions& options) {
  const auto config = load_config(options.file);
  if (!config) return complain(config.error());
  if (!config->broker.store.is_postgres()) {
    return complain(
        {base::printable(options.file) + ": set [store] url to the PostgreSQL database to copy into"});
  }
  if (access(options.store.c_str(), F_OK) != 0) {
    return complain({fmt::format("{}: {}", base::printable(options.store), base::describe_errno(errno))});
  }
  auto source = journal::open_sqlite_journal(options.store);
  if (!source) return complain(source.error());
  const auto copied = journal::copy_to_postgres(**source, config->broker.store.url);
  if (!copied) return complain(copied.error());
  source->reset();
  if (const auto marked = journal::mark_sqlite_store_migrated(options.store); !marked) {
    return complain(
        {fmt::format("the queues were copied, but the file could not be marked as migrated, so remove it: {}",
                     marked.error().message)});
  }
  print_line(fmt::format("Copied {} queues ({}) to PostgreSQL. {} is marked as migrated, and can be removed.",
                         grouped(copied->queues), base::format_bytes(copied->bytes),
                         base::printable(options.store)));
  return exit_ok;
}

}  // namespace stockade::app
