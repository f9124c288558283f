#include "app/config/cluster.h"

#include <algorithm>

#include "app/config/section.h"

namespace stockade::app {
namespace {

constexpr size_t shortest_cluster_secret = 8;

void check_ceilings(const Section& root, std::span<const backend::BackendSettings> backends,
                    size_t max_nodes) {
  for (const Section& backend : root.named_tables("backends")) {
    const size_t ceiling =
        std::ranges::find(backends, backend.name(), &backend::BackendSettings::name)->budget.max_concurrency;
    const bool is_default = !backend.has("max_concurrency");
    if (ceiling >= max_nodes || (!is_default && !backend.number("max_concurrency", 1, 100'000))) continue;
    backend.reject(
        is_default ? "" : "max_concurrency",
        fmt::format("a max_concurrency of {} cannot give each of [cluster] max_nodes = {} its floor "
                    "of one permit; raise the first or lower the second",
                    ceiling, max_nodes));
  }
}

}  // namespace

cluster::ClusterSettings read_cluster(const Section& root,
                                      std::span<const backend::BackendSettings> backends) {
  const Section section = root.table("cluster");
  cluster::ClusterSettings settings;
  if (!section) return settings;
  settings.listen = section.address("listen");
  settings.valkey = section.parsed("valkey", valkey::Endpoint::parse);
  if (!section.has("listen") && !section.has("valkey"))
    section.reject("", "it needs `valkey` to share reads, or `listen` to share queues, or both");

  section.require("secret", "\"${CLUSTER_SECRET}\"");
  if (const auto secret = section.text("secret")) {
    if (secret->size() < shortest_cluster_secret)
      section.reject("secret", "it needs 8 or more characters; try `openssl rand -hex 32`");
    settings.secret = *secret;
  }

  if (section.has("valkey")) section.require("max_nodes", "3");
  settings.max_nodes = section.number("max_nodes", 1, 1000).value_or(settings.max_nodes);
  if (settings.valkey) check_ceilings(root, backends, settings.max_nodes);
  return settings;
}

}  // namespace stockade::app
