#include "app/config/queues.h"

#include "backend/postgres/connect.h"
#include "base/url.h"
#include "service/broker/broker.h"

namespace stockade::app {
namespace {

service::StoreSettings read_store(const Section& section) {
  constexpr std::string_view scheme = "sqlite:";
  service::StoreSettings store;
  const std::string url = section.text("url").value_or(store.url);
  if (service::StoreSettings{url}.is_postgres()) {
    store.url = url;
    if (auto sound = backend::postgres::check_url(url); !sound) section.reject("url", sound.error().message);
  } else if (base::istarts_with(url, scheme) && url.size() > scheme.size()) {
    std::string_view file = std::string_view(url).substr(scheme.size());
    if (file.starts_with("//")) file.remove_prefix(2);
    if (file == ":memory:") section.reject("url", "must name a file, because queues are always durable");
    store.url = std::string(scheme) + section.resolve_path(file);
  } else {
    section.reject("url", "must be a file, as in \"sqlite:stockade.db\", or a postgres:// URL");
  }
  store.max_bytes = section.bytes("max_size", 64 * base::kib).value_or(store.max_bytes);
  store.min_free_bytes = section.bytes("min_free_space", 0, INT64_MAX).value_or(store.min_free_bytes);
  store.cache_bytes = section.bytes("cache_size").value_or(store.cache_bytes);
  store.max_pending_bytes = section.bytes("max_pending").value_or(store.max_pending_bytes);
  store.max_messages = section.number("max_messages", 1).value_or(store.max_messages);
  store.max_queues = section.number("max_queues", 1, 500'000).value_or(store.max_queues);
  return store;
}

service::NodeSettings read_node(const Section& section, const service::StoreSettings& store) {
  service::NodeSettings node;
  if (!section) return node;
  if (store.is_postgres()) section.require("listen", "\"10.0.0.1:9902\"");
  node.listen = section.address("listen").value_or(node.listen);
  node.secret = section.text("secret").value_or("");
  node.lease = section.duration("queue_lease", 500ms, 10min).value_or(node.lease);
  node.advertise = section.text("advertise").value_or("");
  if (!node.advertise.empty()) {
    const auto url = base::parse_url("http://" + node.advertise);
    if (!url || url->authority != node.advertise || url->host.empty())
      section.reject("advertise", "must be a host and port, as in \"node1:9902\"");
  } else if (const std::string ip = node.listen.ip.text();
             store.is_postgres() && (ip == "0.0.0.0" || ip == "::")) {
    section.reject("listen",
                   "other nodes cannot call this address: name one, or add advertise = \"HOST:PORT\"");
  }
  return node;
}

queue::QueueSettings read_queue(const Section& section, const std::string& name) {
  const auto span = [&](std::string_view key, base::Duration least, base::Duration most) {
    const auto value = section.duration(key, least, most);
    return value ? std::optional(std::chrono::ceil<queue::Milliseconds>(*value)) : std::nullopt;
  };
  queue::QueueSettings queue;
  queue.visibility_timeout =
      span("visibility_timeout", 0s, queue::max_lease).value_or(queue.visibility_timeout);
  queue.delay = span("delay", 0s, 15min).value_or(queue.delay);
  queue.receive_wait = span("receive_wait", 0s, 20s).value_or(queue.receive_wait);
  queue.retention = span("retention", 1s, 3650 * 24h);
  queue.max_message_bytes =
      section.bytes("max_message_size", 1, queue::max_message_bytes).value_or(queue.max_message_bytes);
  queue.dead_letter = section.text("dead_letter").value_or("");
  queue.max_receives = section.number<uint32_t>("max_receives", 1, 1000).value_or(queue.max_receives);
  // A limit with nowhere to send the message would do nothing.
  if (section.has("max_receives") && queue.dead_letter.empty())
    queue.dead_letter = service::default_dead_letter(name);

  const auto backoff_cap = section.duration("retry_backoff_max", 1ms, queue::max_lease);
  if (const auto initial = section.duration("retry_backoff", 1ms, queue::max_lease)) {
    queue.retry_backoff = {*initial, backoff_cap.value_or(std::max(*initial, policy::Backoff{}.cap))};
    if (queue.retry_backoff->cap < *initial)
      section.reject("retry_backoff_max", "cannot be less than retry_backoff");
  } else if (backoff_cap) {
    section.require("retry_backoff", "\"1s\"");
  }

  queue.deduplication_window = span("deduplication_window", 1s, 7 * 24h).value_or(queue.deduplication_window);
  queue.deduplicate_by_content = section.boolean("content_based_deduplication").value_or(false);
  if (queue.dead_letter == name) section.reject("dead_letter", "must be another queue");
  if (auto sound = service::check_queue(name, queue); !sound) {
    section.reject(section.has("dead_letter") && queue::is_queue_name(name) ? "dead_letter" : "",
                   sound.error().message);
  }
  return queue;
}

}  // namespace

service::BrokerSettings read_queues(const Section& root) {
  service::BrokerSettings settings{.store = read_store(root.table("store"))};
  settings.node = read_node(root.table("cluster"), settings.store);
  for (const Section& section : root.named_tables("queues")) {
    // Unquoted, [queues.orders.fifo] is to TOML a table "fifo" inside "orders".
    const std::vector<std::string> keys = section.keys();
    const bool has_fifo = std::ranges::contains(keys, "fifo");
    if (has_fifo) {
      const std::string name = section.name() + ".fifo";
      settings.queues[name] = read_queue(section.table("fifo"), name);
    }
    if (!has_fifo || keys.size() > 1) settings.queues[section.name()] = read_queue(section, section.name());
  }
  return settings;
}

}  // namespace stockade::app
