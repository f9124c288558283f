#include "app/commands/init.h"

#include <unistd.h>

#include "app/config/config.h"
#include "base/file.h"
#include "base/json_writer.h"
#include "base/text.h"

namespace stockade::app {
namespace {

constexpr std::string_view starter_top =
    R"(# Stockade. `stockade check` validates this file, and SIGHUP reloads it.

[gateway]
listen = "127.0.0.1:8080"       # clients come here

[admin]
listen = "127.0.0.1:9901"       # dashboard, /stats, /metrics, /healthz

[backends.app]
url = )";

constexpr std::string_view starter_rest = R"(
# max_concurrency = 32          # a hard ceiling on requests at once; without it, the limit is discovered
max_wait = "10s"                # the rest wait this long for a turn, then get 503

## Turn away any one client that asks too often.
# [admission]
# rate = "50/s"
# burst = 100
# per = "client"

## Serve reads straight from PostgreSQL.
# [backends.db]
# url = "${DATABASE_URL}"
#
# [[routes]]
# path = "/users/{id}"
# backend = "db"
# sql = "select * from users where id = $1"
# params = ["id"]
# returns = "one"
# ttl = "5s"

## Take writes into a durable queue, and drain it into a table.
# [[routes]]
# method = "POST"
# path = "/events"
# queue = "events"
#
# [[drains]]
# queue = "events"
# backend = "db"
# table = "events"

[[routes]]                      # the first match wins, so keep this one last
path = "/*"
backend = "app"
# ttl = "1s"                    # share answers that carry no Cache-Control
)";

}  // namespace

ExitCode run_init(const InitOptions& options) {
  std::string toml(starter_top);
  base::append_json_string(toml, base::printable(with_scheme(options.origin)));
  toml += starter_rest;
  if (const auto config = parse_config(toml, "--origin"); !config)
    return complain(config.error(), exit_usage);

  if (options.file == "-") {
    print_line(base::trim(toml));
    return exit_ok;
  }
  const std::string file = base::printable(options.file);
  if (!options.force && access(options.file.c_str(), F_OK) == 0)
    return complain({file + " exists; pass --force to replace it"});
  if (const auto written = base::write_file(options.file, toml); !written) return complain(written.error());
  print_line(fmt::format("Wrote {0}. Next:\n  stockade check -c {0}\n  stockade serve -c {0}", file));
  return exit_ok;
}

}  // namespace stockade::app
