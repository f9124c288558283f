#include "app/config/config.h"
#include "fuzz/targets.h"

namespace stockade::fuzz {
namespace {

void run_configuration(std::string_view input) {
  // These keys make the reader open the files that they name.
  if (input.contains("tls_") || input.contains("_file")) return;
  const auto config = app::parse_config(input, "fuzz.toml");
  base::invariant(config || config.error().message.contains("fuzz.toml"), "an error names the file");
}

std::vector<std::string> configuration_seeds() {
  return {
      R"([gateway]
listen = "[::1]:8080"
threads = 2
trusted_proxies = ["10.0.0.0/8"]
cache_size = "1.5GB"
keys = { partner = "0123456789abcdef" }
[admission]
rate = "5/10s"
burst = 100
per = "header.x-tenant"
[backends.app]
url = "http://127.0.0.1:3000"
timeout = "1h30m"
[[routes]]
host = "*.example.com"
path = "/a/{id}/*"
backend = "app"
ttl = "250ms"
)",
      R"([backends.db]
url = "${FUZZ_UNSET:-postgres://user:secret@127.0.0.1/shop}"
max_concurrency = 10
[[routes]]
method = ["PUT"]
path = "/users/{id}"
backend = "db"
sql = "update users set name = $2 where id = $1"
params = ["id", "header.x-name"]
invalidates = ["/users/{id}"]
[[routes]]
method = "POST"
path = "/events"
queue = "events"
[[drains]]
queue = "events"
backend = "db"
table = "events"
)",
      "\xef\xbb\xbf[store]\r\nurl = 'sqlite:a.db'\r\n[queues.\"a.fifo\"]\r\nmax_receives = 5\r\n"
      "dead_letter = 'b.fifo'\r\nretry_backoff = '1s'\r\n[[sqs.keys]]\r\nid = 'a'\r\nsecret = 'b'\r\n",
  };
}

}  // namespace

const Target configuration{"configuration", run_configuration, configuration_seeds};

}  // namespace stockade::fuzz
