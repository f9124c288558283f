#include "service/admin/queue_json.h"

#include <array>
#include <utility>

namespace stockade::service {
namespace {

using base::JsonWriter;

int status_of(const queue::Refusal& refusal) {
  switch (refusal.code) {
    case queue::Refusal::no_such_queue:
    case queue::Refusal::no_such_message:
    case queue::Refusal::no_such_task:
      return 404;
    case queue::Refusal::being_delivered:
    case queue::Refusal::conflict:
      return 409;
    case queue::Refusal::store_full:
      return 507;
    case queue::Refusal::overloaded:
    case queue::Refusal::unavailable:
      return 503;
    default:
      return 400;
  }
}

std::optional<uint64_t> number_parameter(AdminCall& call, std::string_view name, uint64_t fallback,
                                         uint64_t least, uint64_t most) {
  const auto text = call.parameter(name);
  if (!text) return fallback;
  const auto number = base::parse_number<uint64_t>(*text);
  if (number >= least && number <= most) return number;
  call.refuse(400, fmt::format("{} must be a whole number from {} to {}", name, least, most));
  return std::nullopt;
}

}  // namespace

void refuse_call(AdminCall& call, const queue::Refusal& refusal) {
  call.refuse(status_of(refusal), refusal.message);
}

std::optional<PeekRange> read_peek_range(AdminCall& call) {
  const auto limit = number_parameter(call, "limit", 10, 1, 1000);
  const auto after = limit ? number_parameter(call, "after", 0, 0, INT64_MAX) : std::nullopt;
  if (!limit || !after) return std::nullopt;
  return PeekRange{*limit, *after};
}

std::optional<uint32_t> read_redrive_rate(AdminCall& call) {
  return number_parameter(call, "rate", 0, 1, 1'000'000);
}

void write_peeked(JsonWriter& json, std::span<const PeekedMessage> messages, bool may_be_more) {
  json.key("messages").begin_array();
  for (const PeekedMessage& message : messages) {
    json.begin_object().member("id", message.id).member("sequence", message.sequence);
    json.member("body", message.body).member("group", message.group);
    json.member("sent_at", message.sent_at.time_since_epoch().count()).member("receives", message.receives);
    json.member("failures", message.failures).member("source_queue", message.source_queue);
    // It may have been cut in the middle of a character.
    json.member("cause", base::is_utf8(message.cause) ? message.cause : base::printable(message.cause));
    json.end_object();
  }
  json.end_array();
  json.key("next").raw(may_be_more ? std::to_string(messages.back().sequence) : "null");
}

void write_move(JsonWriter& json, const queue::MoveTask& task) {
  constexpr std::array<std::string_view, 4> states{"running", "completed", "cancelled", "failed"};
  json.member("state", states.at(std::to_underlying(task.state))).member("total", task.total);
  json.member("moved", task.moved).member("failure", task.failure);
}

void write_queues(JsonWriter& json, std::span<const QueueInfo> queues) {
  json.key("queues").begin_array();
  for (const auto& [definition, statistics] : queues) {
    json.begin_object().member("name", definition.name).member("available", statistics.available);
    json.member("in_flight", statistics.in_flight).member("delayed", statistics.delayed);
    json.member("oldest_age_seconds", base::to_seconds(statistics.oldest_age));
    json.member("stored_bytes", statistics.stored_bytes)
        .member("dead_letter", definition.settings.dead_letter);
    json.member("max_message_bytes", definition.settings.max_message_bytes);
    if (definition.moves.empty()) {
      json.key("redrive").raw("null");
    } else {
      write_move(json.key("redrive").begin_object(), definition.moves.front());
      json.end_object();
    }
    json.end_object();
  }
  json.end_array();
}

}  // namespace stockade::service
