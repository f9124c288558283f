#include "service/drain/aws/remote_queue.h"

#include "base/digest.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "queue/definition.h"
#include "service/drain/delivery.h"

namespace stockade::drain {
namespace {

using base::JsonValue;
using base::JsonWriter;

std::chrono::seconds seconds_in(const JsonValue& value, std::chrono::seconds fallback) {
  return std::chrono::seconds(base::parse_number<int32_t>(value.text).value_or(fallback.count()));
}

std::string_view last_segment(std::string_view text, char separator) {
  return text.substr(text.rfind(separator) + 1);
}

// A batch is answered with 200 even if its entries fail. One whose lease has passed to somebody else is no
// fault of the queue's.
SqsClient::Done check_entries(RemoteQueue::Done<> done) {
  return [done = std::move(done)](const SqsAnswer& answer) mutable {
    if (!answer) return done(base::fail("{}", answer.error().message));
    for (const JsonValue& failure : (*answer)["Failed"].children) {
      if (failure["SenderFault"].text != "true") return done(base::fail("{}", failure["Code"].raw));
    }
    done({});
  };
}

// Binds an original id to its body, because another program may copy attributes to a different message.
std::string make_original_id_prefix(std::string_view body) {
  return base::to_hex(base::sha256(body)).substr(0, 16) + ':';
}

std::string_view read_original_id(const JsonValue& message) {
  const std::string_view value = message["MessageAttributes"][original_id_attribute]["StringValue"].text;
  if (!value.empty()) {
    const std::string prefix = make_original_id_prefix(message["Body"].text);
    if (value.starts_with(prefix)) return value.substr(prefix.size());
  }
  return message["MessageId"].text;
}

void write_attributes(JsonWriter& json, const RemoteMessage& message, std::string_view cause) {
  constexpr size_t max_attributes = 10;
  base::JsonReader reader;
  const JsonValue original = reader.read(message.attributes).value_or(JsonValue{});
  json.key("MessageAttributes").begin_object();
  size_t count = 0;
  for (const JsonValue& attribute : original.children) {
    if (attribute.key == cause_attribute || attribute.key == original_id_attribute) continue;
    ++count;
    json.key(attribute.key).begin_object();
    for (const JsonValue& part : attribute.children) {
      if (part.type == JsonValue::Type::string) json.key(part.key).raw(part.raw);
    }
    json.end_object();
  }
  const auto add_if_room = [&](std::string_view name, const std::string& value) {
    if (count++ < max_attributes)
      json.key(name).begin_object().member("DataType", "String").member("StringValue", value).end_object();
  };
  if (!cause.empty()) add_if_room(cause_attribute, base::printable(cause.substr(0, 2 * base::kib)));
  if (!message.original_id.empty())
    add_if_room(original_id_attribute, make_original_id_prefix(message.body) + message.original_id);
  json.end_object();
}

}  // namespace

RemoteQueue::RemoteQueue(net::Loop& loop, SqsEndpoint endpoint, const RemoteSettings& settings)
    : settings_(settings),
      fifo_(queue::is_fifo_name(settings.url)),
      client_(loop, std::move(endpoint), settings) {}

std::string RemoteQueue::request(const auto& add_members) const {
  std::string out;
  JsonWriter json(out);
  add_members(json.begin_object().member("QueueUrl", settings_.url));
  json.end_object();
  return out;
}

void RemoteQueue::describe(Done<RemoteQueueInfo> done) {
  const auto members = [](JsonWriter& json) { json.key("AttributeNames").raw(R"(["All"])"); };
  auto read = [this, done = std::move(done)](const SqsAnswer& answer) mutable {
    if (!answer) return done(base::fail("{}", answer.error().message));
    const JsonValue& attributes = (*answer)["Attributes"];
    base::JsonReader reader;
    const JsonValue policy = reader.read(attributes["RedrivePolicy"].text).value_or(JsonValue{});
    choose_dead_letter(policy["deadLetterTargetArn"].text);
    for (const std::string_view name : {"KmsMasterKeyId", "KmsDataKeyReusePeriodSeconds"}) {
      if (!attributes[name].text.empty()) encryption_[name] = attributes[name].text;
    }
    const auto get_count = [&](std::string_view name) {
      return base::parse_number<uint64_t>(attributes[name].text).value_or(0);
    };
    done(RemoteQueueInfo{
        seconds_in(attributes["VisibilityTimeout"], 30s),
        seconds_in(attributes["MessageRetentionPeriod"], 0s), std::string(policy["deadLetterTargetArn"].text),
        base::parse_number<uint32_t>(policy["maxReceiveCount"].text),
        get_count("ApproximateNumberOfMessages"), get_count("ApproximateNumberOfMessagesNotVisible"),
        std::chrono::seconds(get_count("CreatedTimestamp"))});
  };
  client_.call("GetQueueAttributes", request(members), std::move(read));
}

// A dead-letter queue is in its source's account and region, so their URLs differ only in the name.
void RemoteQueue::choose_dead_letter(std::string_view policy_arn) {
  std::string name(settings_.dead_letter.empty() ? last_segment(policy_arn, ':') : settings_.dead_letter);
  const std::string_view own_name = get_queue_name(settings_.url);
  dead_letter_is_default_ = name.empty();
  if (name.empty())
    name = fmt::format("{}-dlq{}", own_name.substr(0, own_name.find('.')), fifo_ ? ".fifo" : "");
  dead_letter_url_ =
      name.contains("://") ? name : settings_.url.substr(0, settings_.url.size() - own_name.size()) + name;
}

void RemoteQueue::receive(std::chrono::seconds lease, size_t max_messages,
                          Done<std::vector<RemoteReceipt>> done) {
  const auto members = [&](JsonWriter& json) {
    json.member("MaxNumberOfMessages", max_messages).member("VisibilityTimeout", lease.count());
    json.member("WaitTimeSeconds", settings_.poll_wait.count());
    json.key("AttributeNames").raw(R"(["All"])").key("MessageAttributeNames").raw(R"(["All"])");
  };
  auto read = [done = std::move(done)](const SqsAnswer& answer) mutable {
    if (!answer) return done(base::fail("{}", answer.error().message));
    std::vector<RemoteReceipt> receipts;
    for (const JsonValue& message : (*answer)["Messages"].children) {
      if (message["MessageId"].text.empty()) return done(base::fail("a message came with no MessageId"));
      const JsonValue& system = message["Attributes"];
      const auto sent = base::parse_number<int64_t>(system["SentTimestamp"].text);
      receipts.push_back(
          {{std::string(message["MessageId"].text), std::string(message["Body"].text),
            std::string(system["MessageGroupId"].text), std::string(message["MessageAttributes"].raw),
            sent ? base::WallTime(queue::Milliseconds(*sent)) : base::wall_now(),
            std::string(system["AWSTraceHeader"].text),
            std::string(last_segment(system["DeadLetterQueueSourceArn"].text, ':')),
            std::string(read_original_id(message))},
           std::string(message["ReceiptHandle"].text)});
    }
    done(std::move(receipts));
  };
  client_.call("ReceiveMessage", request(members), std::move(read), settings_.poll_wait);
}

void RemoteQueue::remove(std::span<const std::string> handles, Done<> done) {
  const auto members = [&](JsonWriter& json) {
    json.key("Entries").begin_array();
    for (size_t i = 0; i < handles.size(); ++i)
      json.begin_object().member("Id", std::to_string(i)).member("ReceiptHandle", handles[i]).end_object();
    json.end_array();
  };
  // Until it is deleted, a crash repeats whatever was done with a message.
  client_.call_first("DeleteMessageBatch", request(members), check_entries(std::move(done)));
}

void RemoteQueue::change_visibility(std::span<const Visibility> changes, Done<> done) {
  const auto members = [&](JsonWriter& json) {
    json.key("Entries").begin_array();
    for (size_t i = 0; i < changes.size(); ++i) {
      json.begin_object().member("Id", std::to_string(i)).member("ReceiptHandle", changes[i].handle);
      json.member("VisibilityTimeout", changes[i].timeout.count()).end_object();
    }
    json.end_array();
  };
  client_.call("ChangeMessageVisibilityBatch", request(members), check_entries(std::move(done)));
}

void RemoteQueue::send_copy(const std::string& url, std::shared_ptr<const RemoteMessage> message,
                            std::string cause, Done<> done) {
  std::string out;
  JsonWriter json(out);
  json.begin_object().member("QueueUrl", url).member("MessageBody", message->body);
  if (queue::is_fifo_name(url)) {
    json.member("MessageGroupId", message->group.empty() ? message->id : message->group);
    json.member("MessageDeduplicationId", message->id);
  } else if (!message->group.empty()) {
    json.member("MessageGroupId", message->group);
  }
  if (!message->trace_header.empty()) {
    json.key("MessageSystemAttributes").begin_object().key("AWSTraceHeader").begin_object();
    json.member("DataType", "String").member("StringValue", message->trace_header).end_object().end_object();
  }
  write_attributes(json, *message, cause);
  json.end_object();

  auto sent = [this, url, message = std::move(message), cause = std::move(cause), done = std::move(done),
               may_create =
                   dead_letter_is_default_ && url == dead_letter_url_](const SqsAnswer& answer) mutable {
    if (answer) return done({});
    // A message near the size limit has no room for our attributes, and a cause may quote what SQS forbids.
    const bool is_invalid = answer.error().code.starts_with("Invalid");
    if (is_invalid && !cause.empty()) return send_copy(url, std::move(message), {}, std::move(done));
    if (is_invalid && !message->original_id.empty()) {
      auto without_original_id = std::make_shared<RemoteMessage>(*message);
      without_original_id->original_id.clear();
      return send_copy(url, std::move(without_original_id), {}, std::move(done));
    }
    if (answer.error().code != "QueueDoesNotExist" || !may_create)
      return done(base::fail("{}", answer.error().message));
    create_dead_letter_queue([this, message = std::move(message), cause = std::move(cause),
                              done = std::move(done)](base::Result<> created) mutable {
      if (!created) return done(std::move(created));
      dead_letter_is_default_ = false;
      send_dead_letter(std::move(message), std::move(cause), std::move(done));
    });
  };
  client_.call("SendMessage", std::move(out), std::move(sent));
}

void RemoteQueue::create_dead_letter_queue(Done<> done) {
  std::string out;
  JsonWriter json(out);
  json.begin_object().member("QueueName", get_queue_name(dead_letter_url_));
  json.key("Attributes")
      .begin_object()
      .member("MessageRetentionPeriod", std::to_string(longest_remote_retention.count()));
  for (const auto& [name, value] : encryption_) json.member(name, value);
  if (fifo_) json.member("FifoQueue", "true");
  json.end_object().end_object();
  client_.call("CreateQueue", std::move(out), check_entries(std::move(done)));
}

}  // namespace stockade::drain
