#pragma once

// What the endpoints for our own queues and for remote ones share.

#include <optional>
#include <span>
#include <string>

#include "base/json_writer.h"
#include "service/admin/call.h"
#include "service/broker/calls.h"

namespace stockade::service {

// Responds with an object, whose members `write` adds.
void respond_with_object(AdminCall& call, const auto& write) {
  std::string out;
  base::JsonWriter json(out);
  write(json.begin_object());
  json.end_object();
  call.respond(out);
}

void refuse_call(AdminCall& call, const queue::Refusal& refusal);

struct PeekRange {
  static constexpr size_t max_bytes = 4 * base::mib;

  size_t limit = 0;
  queue::Sequence after = 0;
};
// These two refuse the call, and give nothing, if a parameter is out of range.
std::optional<PeekRange> read_peek_range(AdminCall& call);
std::optional<uint32_t> read_redrive_rate(AdminCall& call);

struct PeekedMessage {
  std::string id;
  queue::Sequence sequence = 0;
  std::string_view body;
  std::string_view group;
  base::WallTime sent_at;
  uint32_t receives = 0;
  uint32_t failures = 0;
  std::string_view source_queue;
  std::string cause;
};

// These add members to an open object.
void write_peeked(base::JsonWriter& json, std::span<const PeekedMessage> messages, bool may_be_more);
void write_move(base::JsonWriter& json, const queue::MoveTask& task);
void write_queues(base::JsonWriter& json, std::span<const QueueInfo> queues);

}  // namespace stockade::service
