#include "app/config/sqs.h"

#include "app/config/listener.h"
#include "base/url.h"
#include "queue/definition.h"

namespace stockade::app {
namespace {

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= 128 && std::ranges::all_of(text, queue::is_name_character);
}

service::SqsKey read_sqs_key(const Section& section) {
  using service::SqsKey;
  SqsKey key;
  key.secret = section.text("secret").value_or("");
  if (section.require("secret", "\"${SQS_SECRET}\"") && key.secret.empty()) {
    section.reject("secret", "cannot be empty");
  }
  key.queues = section.texts("queues").value_or(std::vector<std::string>{"*"});
  for (std::string_view pattern : key.queues) {
    if (pattern.ends_with('*')) pattern.remove_suffix(1);
    if (pattern.empty() || queue::is_queue_name(pattern)) continue;
    section.reject("queues", "takes queue names, or prefixes such as \"orders-*\"");
  }
  for (const std::string& right :
       section.texts("allow").value_or(std::vector<std::string>{"send", "consume", "manage"})) {
    if (base::iequals(right, "send"))
      key.rights |= SqsKey::send;
    else if (base::iequals(right, "consume"))
      key.rights |= SqsKey::consume;
    else if (base::iequals(right, "manage"))
      key.rights |= SqsKey::manage;
    else
      section.reject("allow", R"(takes "send", "consume" and "manage")");
  }
  return key;
}

}  // namespace

service::SqsSettings read_sqs(const Section& root) {
  const Section section = root.table("sqs");
  service::SqsSettings sqs{.listener = read_listener(section, "127.0.0.1:9324")};
  sqs.region = section.text("region").value_or(sqs.region);
  if (!is_plain_name(sqs.region)) section.reject("region", "must be a name such as \"us-east-1\"");
  sqs.account = section.text("account").value_or(sqs.account);
  if (sqs.account.size() != 12 || !base::parse_number<uint64_t>(sqs.account))
    section.reject("account", "must be 12 digits");
  if (const auto url = section.parsed("public_url", base::parse_url)) {
    if (url->scheme != "http" && url->scheme != "https")
      section.reject("public_url", "must start with http:// or https://");
    sqs.public_url =
        url->scheme + "://" + url->authority + url->path.substr(0, url->path.find_last_not_of('/') + 1);
  }

  for (const Section& key : section.table_list("keys")) {
    const std::string id = key.text("id").value_or("");
    if (key.require("id", "\"worker\"") && !is_plain_name(id)) {
      key.reject("id", "can hold letters, digits, hyphens and underscores");
    }
    if (!sqs.keys.emplace(id, read_sqs_key(key)).second) key.reject("id", "is that of an earlier key");
  }
  if (sqs.keys.empty() && !sqs.listener.address.ip.is_loopback()) {
    section.reject("listen",
                   "is open to other hosts, so requests must be signed: add an [[sqs.keys]] table, or listen "
                   "on 127.0.0.1");
  }
  return sqs;
}

}  // namespace stockade::app
