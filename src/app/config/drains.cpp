#include "app/config/drains.h"

#include <algorithm>

#include "app/config/backends.h"
#include "app/config/section.h"
#include "base/url.h"
#include "service/broker/broker.h"

namespace stockade::app {
namespace {

using drain::DrainSettings;

void forbid_keys(const Section& section, std::initializer_list<std::string_view> keys, std::string_view why) {
  for (const std::string_view key : keys) {
    if (section.has(key)) section.reject(key, why);
  }
}

bool is_visible_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

drain::CredentialSettings read_aws_credentials(const Section& section) {
  using Source = drain::CredentialSettings::Source;
  drain::CredentialSettings credentials;
  credentials.source = section
                           .choice<Source>("credentials", {{"standard", Source::standard},
                                                           {"container", Source::container},
                                                           {"instance", Source::instance}})
                           .value_or(credentials.source);
  credentials.profile = section.text("profile").value_or("");
  credentials.metadata_url = section.text("metadata_url").value_or("");
  if (credentials.source != Source::standard) forbid_keys(section, {"profile"}, "a role has no profile");
  if (credentials.source != Source::instance)
    forbid_keys(section, {"metadata_url"}, "it needs credentials = \"instance\"");
  return credentials;
}

void read_remote_queue(const Section& section, std::string address, DrainSettings& settings) {
  drain::RemoteSettings& remote = settings.remote.emplace();
  while (address.ends_with('/')) address.pop_back();
  const auto url = base::parse_url(address);
  if (url) settings.queue = url->path.substr(url->path.rfind('/') + 1);
  if (!url || !url->scheme.starts_with("http") || !queue::is_queue_name(settings.queue) ||
      !url->query.empty() || !url->user.empty())
    section.reject("queue", "a URL looks like \"https://sqs.us-east-1.amazonaws.com/123456789012/events\"");
  remote.url = std::move(address);

  remote.region = section.text("region").value_or("");
  if (!remote.region.empty() && !queue::is_queue_name(remote.region))
    section.reject("region", "a region looks like \"eu-west-1\"");
  remote.dead_letter = section.text("dead_letter").value_or("");
  const std::string dead_letter = remote.dead_letter.substr(remote.dead_letter.rfind('/') + 1);
  const auto dead_letter_url = base::parse_url(remote.dead_letter);
  const bool elsewhere =
      dead_letter != remote.dead_letter &&
      !(url && dead_letter_url && base::iequals(dead_letter_url->authority, url->authority));
  if (!remote.dead_letter.empty() &&
      (!queue::is_queue_name(dead_letter) || dead_letter == settings.queue || elsewhere))
    section.reject("dead_letter", "it must be the name or the URL of another queue on the same server");
  remote.max_receives = section.number<uint32_t>("max_receives", 1, 1000);
  remote.poll_wait = std::chrono::ceil<std::chrono::seconds>(
      section.duration("poll_wait", 1s, 20s).value_or(remote.poll_wait));
  remote.timeout = section.duration("queue_timeout", 10ms, 10min).value_or(remote.timeout);
  remote.credentials = read_aws_credentials(section);
  remote.tls.ca_file = section.path("ca_file").value_or("");
  settings.dedup_window = 24h;
}

void read_drain_source(const Section& section, DrainSettings& settings, service::BrokerSettings& broker) {
  const auto queue = section.require("queue", "\"events\"") ? section.text("queue") : std::nullopt;
  if (queue && queue->contains("://")) return read_remote_queue(section, *queue, settings);
  forbid_keys(section, {"dead_letter", "max_receives"}, "for a queue of ours, set it under [queues.NAME]");
  forbid_keys(section,
              {"region", "poll_wait", "queue_timeout", "credentials", "profile", "metadata_url", "ca_file"},
              "it is only for a queue that is given by its URL");
  if (!queue) return;
  settings.queue = *queue;
  broker.declare_drained(*queue);
  if (auto sound = service::check_queue(*queue, broker.queues[*queue]); !sound)
    section.reject("queue", sound.error().message);
}

void read_http_sink(const Section& section, DrainSettings& settings) {
  forbid_keys(section, {"table", "sql", "params", "ignore_unknown", "exactly_once", "dedup_window"},
              "it is only for a database, and this backend is an HTTP service");
  forbid_keys(section, {"batch_size"}, "each request carries one message; set `concurrency`");
  section.require("path", "\"/events\"");
  settings.path = section.text("path").value_or("/");
  if (!settings.path.starts_with('/') || settings.path.contains(' ') || !is_visible_ascii(settings.path))
    section.reject("path", "it must start with /, and have its spaces and accents percent-encoded");
  settings.content_type = section.text("content_type").value_or("");
  if (!is_visible_ascii(settings.content_type)) section.reject("content_type", "it looks like \"text/csv\"");
  settings.batch_size = 1;
}

void read_sql_sink(const Section& section, DrainSettings& settings) {
  forbid_keys(section, {"path", "content_type"},
              "it is only for an HTTP backend, and this one is a database");
  settings.table = section.text("table").value_or("");
  settings.sql = section.text("sql").value_or("");
  if (settings.table.empty() == settings.sql.empty())
    section.reject("", "it needs either table = \"events\", or `sql` with `params`");
  if (settings.sql.empty()) forbid_keys(section, {"params"}, "it goes with `sql`");
  if (settings.table.empty()) forbid_keys(section, {"ignore_unknown"}, "it goes with `table`");
  settings.ignore_unknown = section.boolean("ignore_unknown").value_or(false);
  settings.params = section.texts("params").value_or(settings.params);
  const std::vector<std::string> known{"message.id", "message.body", "message.group", "message.sent_at"};
  for (const std::string& name : settings.params) {
    if (name.starts_with("message.") && !std::ranges::contains(known, name))
      section.reject_name("params", "parameter", name, known);
  }
  settings.exactly_once = section.boolean("exactly_once").value_or(true);
  settings.dedup_window = section.duration("dedup_window", 1s, 365 * 24h).value_or(settings.dedup_window);
  settings.batch_size = section.number("batch_size", 1, 10'000).value_or(settings.batch_size);
}

size_t default_concurrency(const DrainSettings& settings, const backend::BackendSettings& backend) {
  if (backend.kind == backend::BackendKind::http)
    return backend.budget.discovers_limit ? 10 : std::min<size_t>(backend.budget.max_concurrency, 100);
  // Upserts in parallel would deadlock and overtake each other, and SQLite has one writer.
  if (settings.table.empty() || backend.kind == backend::BackendKind::sqlite) return 1;
  return std::clamp<size_t>(backend.budget.max_concurrency / 2, 1, 2);
}

}  // namespace

std::vector<DrainSettings> read_drains(const Section& root,
                                       const std::vector<backend::BackendSettings>& backends,
                                       service::BrokerSettings& broker) {
  std::vector<DrainSettings> drains;
  for (const Section& section : root.table_list("drains")) {
    DrainSettings settings;
    read_drain_source(section, settings, broker);
    settings.name = section.text("name").value_or(settings.queue);
    const backend::BackendSettings* backend = read_backend_name(section, backends);
    const bool http = backend != nullptr ? backend->kind == backend::BackendKind::http : section.has("path");
    (http ? read_http_sink : read_sql_sink)(section, settings);
    if (backend != nullptr) {
      settings.backend = backend->name;
      settings.concurrency = default_concurrency(settings, *backend);
    }
    settings.concurrency = section.number("concurrency", 1, 1000).value_or(settings.concurrency);

    policy::Backoff& backoff = settings.backoff;
    const auto cap = section.duration("backoff_max", 1ms, 6h);
    backoff.initial =
        section.duration("backoff", 1ms, 6h).value_or(std::min(backoff.initial, cap.value_or(6h)));
    backoff.cap = cap.value_or(std::max(backoff.cap, backoff.initial));
    if (backoff.cap < backoff.initial) section.reject("backoff_max", "it cannot be less than `backoff`");
    settings.max_retry_age =
        section.duration("max_retry_age", 1ms, 365 * 24h).value_or(settings.max_retry_age);
    for (const std::string& path : section.texts("invalidates").value_or(std::vector<std::string>{})) {
      auto pattern = gateway::PathPattern::parse(path);
      if (!pattern) section.reject("invalidates", pattern.error().message);
      if (pattern) settings.invalidates.push_back(std::move(*pattern));
    }

    for (const DrainSettings& other : drains) {
      const auto url_of = [](const DrainSettings& drain) { return drain.remote ? drain.remote->url : ""; };
      if (other.queue == settings.queue && url_of(other) == url_of(settings)) {
        section.reject("queue",
                       "another drain has this queue, and each message would reach only one of them");
      } else if (other.name == settings.name) {
        section.reject("", "another drain has the same name; set `name`");
      }
    }
    drains.push_back(std::move(settings));
  }
  return drains;
}

}  // namespace stockade::app
