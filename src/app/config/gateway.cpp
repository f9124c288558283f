#include "app/config/gateway.h"

#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <set>

#include "app/config/listener.h"
#include "app/config/routes.h"
#include "app/config/section.h"
#include "backend/sqlite/sqlite_backend.h"

namespace stockade::app {
namespace {

std::map<std::string, std::string> read_bearer_keys(const Section& section) {
  std::map<std::string, std::string> keys;
  std::set<std::string> tokens;
  for (const std::string& name : section.keys()) {
    const auto token = section.text(name);
    if (!token) continue;
    if (token->size() < shortest_bearer_token || base::trim(*token) != *token) {
      section.reject(
          name, "a token needs 8 or more characters and no space at either end; try `openssl rand -hex 32`");
    } else if (!tokens.insert(*token).second) {
      section.reject(name, "another key has the same token");
    }
    keys.emplace(name, *token);
  }
  return keys;
}

net::SpoolSettings read_spool(const Section& section, const service::StoreSettings& store) {
  net::SpoolSettings spool;
  spool.directory = section.path("spool_directory").value_or(spool.directory);
  if (section.has("spool_directory") && access((spool.directory + "/.").c_str(), W_OK) != 0) {
    section.reject("spool_directory", "cannot write there: " + base::describe_errno(errno));
  }
  spool.max_disk_bytes = section.bytes("max_spool_size").value_or(spool.max_disk_bytes);
  if (!store.is_postgres()) {
    spool.store_directory = std::filesystem::path(backend::sqlite_file(store.url)).parent_path() / ".";
    spool.store_min_free_bytes = store.min_free_bytes;
  }
  return spool;
}

}  // namespace

std::optional<gateway::AdmissionSettings> read_admission(const Section& section) {
  using Per = gateway::AdmissionSettings::Per;
  if (!section) return std::nullopt;
  gateway::AdmissionSettings settings;
  section.require("rate", "\"50/s\"");
  settings.rate.per_second = section.rate("rate").value_or(1);
  const auto burst = section.number("burst", 1, 1'000'000'000);
  settings.rate.burst = burst ? static_cast<double>(*burst) : std::ceil(settings.rate.per_second);
  settings.max_clients = section.number("max_clients", 2).value_or(settings.max_clients);

  constexpr std::string_view header_prefix = "header.";
  const std::string per = base::to_lower(section.text("per").value_or("client"));
  if (per.starts_with(header_prefix) && per != header_prefix) {
    settings.per = Per::header;
    settings.header = per.substr(header_prefix.size());
  } else if (per == "all" || per == "key") {
    settings.per = per == "all" ? Per::all : Per::key;
  } else if (per != "client") {
    section.reject("per", R"(expected "client", "all", "key" or a header, as in "header.x-tenant")");
  }
  return settings;
}

std::vector<gateway::PathPattern> read_invalidates(const Section& section) {
  std::vector<gateway::PathPattern> patterns;
  for (const std::string& text : section.texts("invalidates").value_or(std::vector<std::string>())) {
    if (auto pattern = gateway::PathPattern::parse(text)) {
      patterns.push_back(std::move(*pattern));
    } else {
      section.reject("invalidates", pattern.error().message);
    }
  }
  return patterns;
}

gateway::GatewaySettings read_gateway(const Section& root, std::span<const backend::BackendSettings> backends,
                                      const service::BrokerSettings& broker) {
  const Section section = root.table("gateway");
  gateway::GatewaySettings settings;
  settings.listener = read_listener(section, "127.0.0.1:8080");
  for (const std::string& text : section.texts("trusted_proxies").value_or(std::vector<std::string>())) {
    if (const auto network = net::Network::parse(text)) {
      settings.trusted_proxies.push_back(*network);
    } else {
      section.reject("trusted_proxies", network.error().message);
    }
  }
  settings.keys = read_bearer_keys(section.table("keys"));
  settings.cache_bytes = section.bytes("cache_size").value_or(settings.cache_bytes);
  settings.max_waiters = section.number("max_waiters").value_or(settings.max_waiters);
  settings.max_streams = section.number("max_streams").value_or(settings.max_streams);
  settings.stream_idle_timeout =
      section.duration("stream_idle_timeout", 10ms, 24h * 30).value_or(settings.stream_idle_timeout);
  settings.spool = read_spool(section, broker.store);
  settings.admission = read_admission(root.table("admission"));

  const Section log = root.table("log");
  if (const auto file = log.text("access"))
    settings.access_log = *file == "-" ? *file : log.resolve_path(*file);

  settings.routes = read_routes(root, settings, backends, broker);
  return settings;
}

}  // namespace stockade::app
