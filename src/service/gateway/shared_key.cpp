#include "service/gateway/shared_key.h"

#include "base/digest.h"
#include "queue/codec.h"

namespace stockade::gateway {

std::string route_fingerprint(const RouteSettings& route) {
  std::string text;
  queue::Encoder encode(text);
  const auto encode_list = [&](const std::vector<std::string>& items) {
    encode(items.size());
    for (const std::string& item : items) encode(item);
  };
  const CacheSettings& cache = route.cache;
  encode(route.name(), route.action.index(), cache.ttl.has_value(), cache.ttl.value_or(0s),
         cache.stale_while_revalidate, cache.stale_if_error, cache.max_object_bytes, cache.collapse_volatile);
  encode_list(route.keys);
  if (const auto* http = std::get_if<HttpAction>(&route.action)) {
    encode(http->heuristic_freshness, http->preserve_host);
    encode_list(http->ignore_headers);
    encode_list(http->ignore_query);
    encode_list(http->ignore_cookies);
  } else if (const auto* sql = std::get_if<SqlAction>(&route.action)) {
    encode(sql->statement.sql, sql->statement.returns, sql->statement.max_result_bytes);
    encode_list(sql->statement.params);
    encode_list(sql->invalidated_by);
  }
  return base::sha256(text);
}

// The key is a letter for the method, the host, a space and the rest. No host holds a line break.
std::string without_own_address(std::string_view key, const net::Address& listener) {
  const size_t host_end = key.find(' ');
  const auto named = net::Address::parse(key.substr(1, host_end - 1));
  if (!named || named->port != listener.port || (named->ip != listener.ip && !named->ip.is_loopback()))
    return std::string(key);
  return fmt::format("{}\n{}{}", key.front(), named->ip.is_loopback() ? "loopback" : "node",
                     key.substr(host_end));
}

}  // namespace stockade::gateway
