#include "service/admin/gateway_api.h"

#include <cmath>

#include "base/json_writer.h"

namespace stockade::service {
namespace {

using gateway::Purge;

constexpr size_t leaders_listed = 20;

constexpr auto purge_parameters = std::to_array<std::pair<std::string_view, Purge::Kind>>({
    {"key", Purge::Kind::path},
    {"prefix", Purge::Kind::prefix},
    {"route", Purge::Kind::route},
    {"tag", Purge::Kind::tag},
});

void purge_cache(gateway::Gateway& gateway, AdminCall call) {
  std::vector<Purge> purges;
  for (const auto& [name, kind] : purge_parameters) {
    for (std::string& value : call.parameters(name)) {
      if (kind != Purge::Kind::tag && !value.starts_with('/'))
        return call.refuse(400, fmt::format("a {} starts with /, and has no scheme or host", name));
      purges.push_back({kind, std::move(value)});
    }
  }
  if (purges.empty()) return call.refuse(400, "name a key, a prefix, a route or a tag");
  call.respond(fmt::format(R"({{"purged":{}}})", gateway.purge(purges)));
}

void write_ranking(base::JsonWriter& json, const std::vector<policy::HeavyHitters::Entry>& entries) {
  json.begin_array();
  for (const auto& [name, count] : entries) {
    if (count >= 1)
      json.begin_object().member("name", name).member("requests", std::llround(count)).end_object();
  }
  json.end_array();
}

}  // namespace

void add_gateway_api(Admin& admin, gateway::Gateway& gateway) {
  admin.add("POST", "/api/cache/purge",
            [&gateway](AdminCall call) { purge_cache(gateway, std::move(call)); });
  admin.add("GET", "/api/leaders", [&gateway](AdminCall call) {
    const gateway::Gateway::Busiest busiest = gateway.busiest(leaders_listed);
    std::string out;
    base::JsonWriter json(out);
    write_ranking(json.begin_object().key("hot_keys"), busiest.paths);
    write_ranking(json.key("top_clients"), busiest.clients);
    json.end_object();
    call.respond(out);
  });
}

}  // namespace stockade::service
