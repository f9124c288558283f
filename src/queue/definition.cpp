#include "queue/definition.h"

#include "queue/codec.h"

namespace stockade::queue {
namespace {

template <class T>
void optional_field(Encoder& encoder, const std::optional<T>& field, auto fields) {
  encoder(field.has_value());
  if (field) fields(*field);
}

template <class T>
void optional_field(Decoder& decoder, std::optional<T>& field, auto fields) {
  if (decoder.number() != 0) fields(field.emplace());
}

void list_field(Encoder& encoder, const auto& list, auto fields) {
  encoder(list.size());
  for (const auto& item : list) fields(item);
}

void list_field(Decoder& decoder, std::vector<MoveTask>& list, auto fields) {
  for (uint64_t left = decoder.number(); left > 0 && decoder.ok(); --left) fields(list.emplace_back());
}

void list_field(Decoder& decoder, Labels& labels, auto fields) {
  for (uint64_t left = decoder.number(); left > 0 && decoder.ok(); --left) {
    std::pair<std::string, std::string> label;
    fields(label);
    labels.insert(std::move(label));
  }
}

void definition_fields(auto& codec, auto& definition) {
  const auto label = [&](auto& pair) { codec(pair.first, pair.second); };
  const auto settings = [&](auto& s) {
    codec(s.visibility_timeout, s.delay, s.receive_wait, s.max_message_bytes, s.dead_letter, s.max_receives,
          s.deduplication_window, s.deduplicate_by_content, s.deduplicate_by_group);
    optional_field(codec, s.retention, [&](auto& retention) { codec(retention); });
    optional_field(codec, s.retry_backoff, [&](auto& backoff) { codec(backoff.initial, backoff.cap); });
    list_field(codec, s.attributes, label);
  };
  codec(definition.name, Fixed{definition.identity}, definition.created_at, definition.modified_at);
  settings(definition.settings);
  optional_field(codec, definition.declared, settings);
  list_field(codec, definition.tags, label);
  list_field(codec, definition.moves, [&](auto& task) {
    codec(Fixed{task.id.bytes}, task.destination, task.per_second, task.state, task.started_at, task.end,
          task.total, task.moved, task.failure, task.awaited);
  });
}

}  // namespace

bool is_queue_name(std::string_view name) {
  if (name.size() > 80) return false;
  if (is_fifo_name(name)) name.remove_suffix(5);
  return !name.empty() && std::ranges::all_of(name, is_name_character);
}

std::string encode_definition(const Definition& definition) {
  std::string bytes;
  Encoder encoder(bytes);
  definition_fields(encoder, definition);
  return bytes;
}

std::optional<Definition> decode_definition(std::string_view bytes) {
  Definition definition;
  Decoder decoder(bytes);
  definition_fields(decoder, definition);
  if (!decoder.ok() || !decoder.at_end() || !is_queue_name(definition.name)) return std::nullopt;
  return definition;
}

}  // namespace stockade::queue
