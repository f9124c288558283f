#include "app/commands/cache.h"

#include "base/json_reader.h"
#include "base/text.h"

namespace stockade::app {

ExitCode run_cache_purge(const CachePurgeOptions& options) {
  std::string query = options.all ? "&prefix=/" : "";
  const auto add = [&](std::string_view kind, const std::vector<std::string>& values) {
    for (const std::string& value : values) base::append(query, '&', kind, '=', base::percent_encode(value));
  };
  add("key", options.keys);
  add("prefix", options.prefixes);
  add("route", options.routes);
  add("tag", options.tags);
  if (query.empty())
    return complain({"say what to purge: a key, --prefix, --route, --tag or --all"}, exit_usage);

  const auto client = AdminClient::make(options.admin);
  if (!client) return complain(client.error());
  const auto answer = client->post("/api/cache/purge?" + query.substr(1));
  if (!answer) return complain(answer.error());
  base::JsonReader reader;
  const auto read = reader.read(*answer);
  const auto purged = read ? base::parse_number<uint64_t>((*read)["purged"].text) : std::nullopt;
  if (!purged) return complain({"the answer makes no sense; is this Stockade's admin port?"});
  print_line(options.admin.json
                 ? *answer
                 : fmt::format("Purged {} cached answer{}", grouped(*purged), *purged == 1 ? "" : "s"));
  return exit_ok;
}

}  // namespace stockade::app
