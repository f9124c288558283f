#include "service/sqs/queue_attributes.h"

#include "base/json_writer.h"

namespace stockade::service::sqs {
namespace {

using base::JsonValue;
using queue::QueueSettings;
using std::chrono::seconds;

constexpr seconds max_retention = 14 * 24h;
constexpr size_t max_stored_text = 8192;
// Kept as it was written, because clients compare it with what they set.
constexpr std::string_view target_arn_label = "deadLetterTargetArn";

struct Assignment {
  std::string_view name;
  std::string_view value;
  QueueSettings& settings;

  Fault invalid(std::string_view reason = {}) const {
    return {faults::invalid_attribute_value, fmt::format("Invalid value for the parameter {}.{}{}", name,
                                                         reason.empty() ? "" : " Reason: ", reason)};
  }

  Fault not_storable() const { return invalid("It must be text of at most 8192 bytes."); }

  // Stores the attribute, which an empty value removes.
  std::optional<Fault> keep(std::string_view text) const {
    if (text.size() > max_stored_text || !queue::is_message_text(text)) return not_storable();
    settings.attributes.erase(std::string(name));
    if (!text.empty()) settings.attributes.emplace(name, text);
    return std::nullopt;
  }

  std::optional<Fault> number(int64_t least, int64_t most, auto assign) const {
    const auto parsed = base::parse_number<int64_t>(value);
    if (!parsed || *parsed < least || *parsed > most) return invalid();
    assign(*parsed);
    return std::nullopt;
  }

  std::optional<Fault> span(seconds least, seconds most, auto& field) const {
    return number(least.count(), most.count(), [&](int64_t count) { field = seconds(count); });
  }

  std::optional<Fault> choice(std::string_view off, std::string_view on, bool& field) const {
    if (!base::iequals(value, off) && !base::iequals(value, on)) return invalid();
    field = base::iequals(value, on);
    return std::nullopt;
  }

  std::optional<Fault> keep_choice(std::string_view off, std::string_view on) const {
    bool chosen = false;
    if (auto fault = choice(off, on, chosen)) return fault;
    return keep(chosen ? on : off);
  }
};

Fault bad_redrive_policy(std::string_view policy, std::string_view reason) {
  return faults::bad_value("RedrivePolicy", policy, reason);
}

std::optional<Fault> set_redrive_policy(const Assignment& a) {
  a.settings.dead_letter.clear();
  a.settings.attributes.erase(std::string(target_arn_label));
  if (a.value.empty()) return std::nullopt;
  if (a.value.size() > max_stored_text) return a.not_storable();
  base::JsonReader reader;
  const auto policy = reader.read(a.value, 1);
  if (!policy || policy->type != JsonValue::Type::object)
    return bad_redrive_policy(a.value, "Redrive policy is not a valid JSON map.");
  const std::string_view arn = (*policy)[target_arn_label].text;
  const auto target = queue_in_arn(arn);
  if (!target) return bad_redrive_policy(a.value, "Invalid value for deadLetterTargetArn.");
  const JsonValue& count = (*policy)["maxReceiveCount"];
  const uint32_t receives =
      count.type == JsonValue::Type::null ? 10 : base::parse_number<uint32_t>(count.text).value_or(0);
  if (receives < 1 || receives > 1000) {
    return bad_redrive_policy(
        a.value,
        fmt::format("Invalid value for maxReceiveCount: {}, valid values are from 1 to 1000 both inclusive.",
                    faults::quotable(count.text)));
  }
  a.settings.dead_letter = *target;
  a.settings.max_receives = receives;
  a.settings.attributes.emplace(target_arn_label, arn);
  return std::nullopt;
}

std::optional<Fault> set_redrive_allow_policy(const Assignment& a) {
  if (auto fault = a.keep(a.value); fault || a.value.empty()) return fault;
  base::JsonReader reader;
  const JsonValue policy = reader.read(a.value, 2).value_or(JsonValue{});
  const std::string_view permission = policy["redrivePermission"].text;
  const std::vector<JsonValue>& sources = policy["sourceQueueArns"].children;
  if (permission == "byQueue" ? !sources.empty() && sources.size() <= 10
                              : (permission == "allowAll" || permission == "denyAll") && sources.empty()) {
    return std::nullopt;
  }
  return faults::bad_value(
      a.name, a.value,
      "redrivePermission must be allowAll, denyAll, or byQueue with 1 to 10 sourceQueueArns.");
}

std::optional<Fault> set_policy(const Assignment& a) {
  if (auto fault = a.keep(a.value); fault || a.value.empty()) return fault;
  if (base::JsonReader().read(a.value, 0).value_or(JsonValue{}).type == JsonValue::Type::object)
    return std::nullopt;
  return a.invalid();
}

struct Settable {
  std::string_view name;
  std::optional<Fault> (*set)(const Assignment&);
  bool fifo_only = false;
};

constexpr std::array<Settable, 14> settable{{
    {"VisibilityTimeout", [](const Assignment& a) { return a.span(0s, 12h, a.settings.visibility_timeout); }},
    {"DelaySeconds", [](const Assignment& a) { return a.span(0s, 15min, a.settings.delay); }},
    {"ReceiveMessageWaitTimeSeconds",
     [](const Assignment& a) { return a.span(0s, 20s, a.settings.receive_wait); }},
    {"MessageRetentionPeriod",
     [](const Assignment& a) { return a.span(1min, max_retention, a.settings.retention); }},
    {"MaximumMessageSize",
     [](const Assignment& a) {
       return a.number(1024, queue::max_message_bytes,
                       [&](int64_t bytes) { a.settings.max_message_bytes = bytes; });
     }},
    {"RedrivePolicy", set_redrive_policy},
    {"RedriveAllowPolicy", set_redrive_allow_policy},
    {"Policy", set_policy},
    {"KmsMasterKeyId", [](const Assignment& a) { return a.keep(a.value); }},
    {"KmsDataKeyReusePeriodSeconds",
     [](const Assignment& a) {
       return a.number(60, 86'400,
                       [&](int64_t period) { a.keep(period == 300 ? "" : std::to_string(period)); });
     }},
    {"SqsManagedSseEnabled", [](const Assignment& a) { return a.keep_choice("false", "true"); }},
    {"ContentBasedDeduplication",
     [](const Assignment& a) { return a.choice("false", "true", a.settings.deduplicate_by_content); }, true},
    {"DeduplicationScope",
     [](const Assignment& a) { return a.choice("queue", "messageGroup", a.settings.deduplicate_by_group); },
     true},
    {"FifoThroughputLimit",
     [](const Assignment& a) { return a.keep_choice("perQueue", "perMessageGroupId"); }, true},
}};

constexpr std::array<std::string_view, 8> read_only{"All",
                                                    "FifoQueue",
                                                    "QueueArn",
                                                    "CreatedTimestamp",
                                                    "LastModifiedTimestamp",
                                                    "ApproximateNumberOfMessages",
                                                    "ApproximateNumberOfMessagesNotVisible",
                                                    "ApproximateNumberOfMessagesDelayed"};

std::string_view stored(const QueueSettings& settings, std::string_view name) {
  const auto found = settings.attributes.find(name);
  return found == settings.attributes.end() ? std::string_view() : found->second;
}

std::optional<Fault> apply_attribute(const Assignment& a, bool fifo) {
  if (a.name == "FifoQueue" && fifo) {
    if (base::iequals(a.value, "true")) return std::nullopt;
    return a.invalid("Modifying queue type is not supported.");
  }
  const auto* attribute = std::ranges::find(settable, a.name, &Settable::name);
  if (attribute != settable.end() && (fifo || !attribute->fifo_only)) return attribute->set(a);
  if (attribute == settable.end() || a.name == "ContentBasedDeduplication") return unknown_attribute(a.name);
  return Fault(faults::invalid_attribute_name,
               fmt::format("You can specify the {} only when FifoQueue is set to true.", a.name));
}

}  // namespace

Fault unknown_attribute(std::string_view name) {
  return {faults::invalid_attribute_name, fmt::format("Unknown Attribute {}.", faults::quotable(name))};
}

std::string_view value_in(const Pairs& pairs, std::string_view name) {
  const auto found = std::ranges::find(pairs.rbegin(), pairs.rend(), name, &Pairs::value_type::first);
  return found == pairs.rend() ? std::string_view() : found->second;
}

QueueSettings default_settings() { return {.retention = 4 * 24h}; }

std::optional<Fault> apply_attributes(const Pairs& attributes, bool fifo, QueueSettings& settings) {
  for (const auto& [name, value] : attributes) {
    if (auto fault = apply_attribute({name, value, settings}, fifo)) return fault;
  }
  // Turning one kind of encryption on turns the other off.
  const bool wants_kms = !value_in(attributes, "KmsMasterKeyId").empty();
  const bool wants_managed = base::iequals(value_in(attributes, "SqsManagedSseEnabled"), "true");
  if (wants_kms && wants_managed) {
    return Fault(faults::invalid_attribute_name,
                 "You can use one type of server-side encryption (SSE) at one time. You can either enable "
                 "KMS SSE or SQS SSE.");
  }
  if (wants_kms) settings.attributes["SqsManagedSseEnabled"] = "false";
  if (wants_managed) settings.attributes.erase("KmsMasterKeyId");
  if (stored(settings, "FifoThroughputLimit") == "perMessageGroupId" && !settings.deduplicate_by_group) {
    return Assignment{"FifoThroughputLimit", {}, settings}.invalid(
        "perMessageGroupId needs the DeduplicationScope messageGroup.");
  }
  return std::nullopt;
}

bool is_queue_attribute(std::string_view name) {
  return std::ranges::contains(settable, name, &Settable::name) || std::ranges::contains(read_only, name);
}

queue::Labels attributes_of(const Call& call, const QueueInfo& queue) {
  const queue::Definition& definition = queue.definition;
  const QueueSettings& settings = definition.settings;
  const auto in_seconds = [](queue::Milliseconds span) {
    return std::to_string(std::chrono::ceil<seconds>(span).count());
  };
  queue::Labels all{
      {"QueueArn", call.arn_of(definition.name)},
      {"ApproximateNumberOfMessages", std::to_string(queue.statistics.available)},
      {"ApproximateNumberOfMessagesNotVisible", std::to_string(queue.statistics.in_flight)},
      {"ApproximateNumberOfMessagesDelayed", std::to_string(queue.statistics.delayed)},
      {"CreatedTimestamp", std::to_string(definition.created_at.time_since_epoch() / 1s)},
      {"LastModifiedTimestamp", std::to_string(definition.modified_at.time_since_epoch() / 1s)},
      {"VisibilityTimeout", in_seconds(settings.visibility_timeout)},
      {"DelaySeconds", in_seconds(settings.delay)},
      {"ReceiveMessageWaitTimeSeconds", in_seconds(settings.receive_wait)},
      {"MessageRetentionPeriod", in_seconds(settings.retention.value_or(max_retention))},
      {"MaximumMessageSize", std::to_string(settings.max_message_bytes)},
  };
  all.insert_range(settings.attributes);
  all.erase(std::string(target_arn_label));
  all.try_emplace("SqsManagedSseEnabled", "true");
  if (all.contains("KmsMasterKeyId")) all.try_emplace("KmsDataKeyReusePeriodSeconds", "300");
  if (definition.fifo()) {
    all["FifoQueue"] = "true";
    all["ContentBasedDeduplication"] = settings.deduplicate_by_content ? "true" : "false";
    all["DeduplicationScope"] = settings.deduplicate_by_group ? "messageGroup" : "queue";
    all.try_emplace("FifoThroughputLimit", "perQueue");
  }
  if (!settings.dead_letter.empty()) {
    const std::string_view arn = stored(settings, target_arn_label);
    base::JsonWriter(all["RedrivePolicy"])
        .begin_object()
        .member(target_arn_label, queue_in_arn(arn) == settings.dead_letter
                                      ? std::string(arn)
                                      : call.arn_of(settings.dead_letter))
        .member("maxReceiveCount", settings.max_receives)
        .end_object();
  }
  return all;
}

std::optional<std::string> dead_letter_target(const Pairs& attributes) {
  QueueSettings settings;
  set_redrive_policy({"RedrivePolicy", value_in(attributes, "RedrivePolicy"), settings});
  return settings.dead_letter.empty() ? std::nullopt : std::optional(settings.dead_letter);
}

std::optional<Fault> check_dead_letter_target(const Pairs& attributes, std::string_view source,
                                              const queue::Definition* target) {
  const std::string_view policy = value_in(attributes, "RedrivePolicy");
  if (target == nullptr) return bad_redrive_policy(policy, "Dead letter target does not exist.");
  if (target->fifo() != queue::is_fifo_name(source)) {
    return bad_redrive_policy(policy, "Dead-letter queue must be same type of queue as the source.");
  }
  base::JsonReader reader;
  const JsonValue allowed =
      reader.read(stored(target->settings, "RedriveAllowPolicy"), 2).value_or(JsonValue{});
  const auto is_source = [&](const JsonValue& arn) { return queue_in_arn(arn.text) == source; };
  if (allowed.type == JsonValue::Type::null || allowed["redrivePermission"].text == "allowAll" ||
      std::ranges::any_of(allowed["sourceQueueArns"].children, is_source)) {
    return std::nullopt;
  }
  return bad_redrive_policy(policy,
                            "The RedriveAllowPolicy of the dead-letter queue does not allow this queue.");
}

}  // namespace stockade::service::sqs
