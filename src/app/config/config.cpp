#include "app/config/config.h"

#include "app/config/admin.h"
#include "app/config/backends.h"
#include "app/config/cluster.h"
#include "app/config/document.h"
#include "app/config/drains.h"
#include "app/config/gateway.h"
#include "app/config/queues.h"
#include "app/config/section.h"
#include "app/config/sqs.h"

namespace stockade::app {

base::Result<Config> parse_config(std::string_view toml, const std::string& file) {
  Config config;
  const auto read = read_sections(toml, file, [&](const Section& root) {
    // One reader a line.
    config.process = read_process(root);
    config.admin = read_admin(root);
    config.backends = read_backends(root);
    config.cluster = read_cluster(root, config.backends);
    config.broker = read_queues(root);
    config.drains = read_drains(root, config.backends, config.broker);
    config.sqs = read_sqs(root);
    config.gateway = read_gateway(root, config.backends, config.broker);
    for (const Section& route : root.table_list("routes"))
      config.sql_locations.push_back(route.location("sql"));
    config.warnings = root.warnings();
    config.is_blank = root.keys().empty();
  });
  if (!read) return std::unexpected(read.error());
  return config;
}

base::Result<Config> load_config(const std::string& file) {
  const auto toml = read_config_file(file);
  if (!toml) return std::unexpected(toml.error());
  return parse_config(*toml, file);
}

}  // namespace stockade::app
