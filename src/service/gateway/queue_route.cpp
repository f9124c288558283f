#include "service/gateway/queue_route.h"

#include <algorithm>
#include <vector>

#include "base/digest.h"
#include "queue/deduplication.h"
#include "service/broker/broker.h"
#include "service/gateway/parameters.h"
#include "wire/cache/normalization.h"
#include "wire/cache/variance.h"

namespace stockade::gateway {
namespace {

int status_of(queue::Refusal::Code code) {
  switch (code) {
    case queue::Refusal::too_large:
      return 413;
    case queue::Refusal::deduplication_id_reused:
      return 422;
    case queue::Refusal::no_such_queue:
    case queue::Refusal::store_full:
    case queue::Refusal::overloaded:
    case queue::Refusal::unavailable:
      return 503;
    default:
      return 400;
  }
}

// The headers and cookies that say who the producer is, a line for each. What may change between a request
// and its retry is left out: signatures, analytics cookies, and the order.
std::string serialize_credentials(const Client& client) {
  static const wire::NamePatterns analytics_cookies(wire::get_analytics_cookies());
  std::vector<std::string> lines;
  for (const auto& [name, value] : client.request().headers) {
    if (base::istarts_with(name, "content-") || !wire::is_credential_header(name)) continue;
    const std::string lower_name = base::to_lower(name);
    if (lower_name == "idempotency-key" || lower_name.contains("signature")) continue;
    if (lower_name != "cookie") {
      lines.push_back(fmt::format("{}:{}", lower_name, value));
      continue;
    }
    for (std::string_view rest = value; !rest.empty();) {
      const std::string_view cookie = base::trim(base::take_until(rest, ';'));
      if (!analytics_cookies.matches(cookie.substr(0, cookie.find('='))))
        lines.push_back(fmt::format("cookie:{}", cookie));
    }
  }
  std::ranges::sort(lines);
  std::string credentials;
  for (const std::string& line : lines) base::append(credentials, '\n', line);
  return credentials;
}

// Producers choose their keys without knowing each other's, so each producer, path and group has its own.
std::string deduplication_id(const Client& client, std::string_view group, std::string_view credentials) {
  const std::string_view key = client.request().header("idempotency-key").value_or("");
  if (key.empty()) return {};
  return base::to_hex(base::sha256(
      fmt::format("{}\n{}\n{}\n{}{}", client.key_name, client.request().path(), group, key, credentials)));
}

// For content-based deduplication: one body is two writes if its target or its producer differs.
uint64_t hash_request_scope(const Client& client, std::string_view credentials) {
  const uint64_t seed = queue::Deduplication::key_of(0, client.request().method, client.request().target)[0];
  return queue::Deduplication::key_of(seed, {}, credentials)[0];
}

}  // namespace

void QueueRoute::handle(Client client) {
  const auto& action = std::get<QueueAction>(settings.action);
  const auto group =
      action.group.empty() ? backend::SqlValue() : Parameters(client, settings.path).get(action.group);
  if (!group) return client.send_error(400, group.error().message);
  const std::string credentials = serialize_credentials(client);
  const std::string id = deduplication_id(client, group->text, credentials);
  std::string_view body = client.request().body;
  if (constexpr std::string_view byte_order_mark = "\xef\xbb\xbf"; body.starts_with(byte_order_mark)) {
    body.remove_prefix(byte_order_mark.size());
  }
  const uint64_t scope = hash_request_scope(client, credentials);
  core->broker->send_one(
      action.queue,
      {.content = {.body = body, .group = group->text, .deduplication_id = id}, .deduplication_scope = scope},
      [core = core, client = std::move(client)](queue::Outcome<service::Sent> sent) mutable {
        if (!sent) return client.send_error(status_of(sent.error().code), sent.error().message);
        if (sent->duplicate) client.reply_lines += "Idempotent-Replayed: true\r\n";
        client.send_json(202, fmt::format("{{\"id\":\"{}\"}}\n", sent->id.text()));
      });
}

}  // namespace stockade::gateway
