#include "service/cluster/fill_record.h"

#include "queue/codec.h"

namespace stockade::cluster {
namespace {

using RecordKind = FillRecord::Kind;

void encode_texts(queue::Encoder& encode, const std::vector<std::string>& texts) {
  encode(texts.size());
  for (const std::string& text : texts) encode(text);
}

std::vector<std::string> decode_texts(queue::Decoder& decode) {
  std::vector<std::string> texts;
  for (uint64_t count = decode.number(); count > 0 && decode.ok(); --count) decode(texts.emplace_back());
  return texts;
}

// Durations here may be negative, so they go as their bytes.
void code_heading(auto& code, auto& record) {
  using queue::Fixed;
  code(record.kind, Fixed{record.version}, record.since.epoch, record.since.number, Fixed{record.took},
       Fixed{record.terms.lifetime}, Fixed{record.terms.fetch_time}, record.terms.keep, record.variant);
}

void encode_variance(queue::Encoder& encode, const wire::Variance* variance) {
  encode(variance != nullptr);
  if (variance == nullptr) return;
  encode(variance->credentials, variance->all_headers);
  encode_texts(encode, variance->vary);
  encode_texts(encode, variance->ignored);
}

std::shared_ptr<const wire::Variance> decode_variance(queue::Decoder& decode) {
  if (decode.number() == 0) return nullptr;
  auto variance = std::make_shared<wire::Variance>();
  decode(variance->credentials, variance->all_headers);
  variance->vary = decode_texts(decode);
  variance->ignored = decode_texts(decode);
  return variance;
}

void encode_response(queue::Encoder& encode, const gateway::Stored& response, base::Instant now) {
  const base::Headers headers = response.headers;
  const base::Duration age = now - response.born_at;
  encode(response.status, response.has_date, response.answers_head, response.head_length.has_value(),
         response.head_length.value_or(0), queue::Fixed{age}, headers.size());
  for (const base::Header& header : headers) encode(header.name, header.value);
  encode_texts(encode, response.tags);
  encode(*response.body);
}

void decode_response(queue::Decoder& decode, gateway::Stored& response, base::Instant now) {
  bool has_length = false;
  uint64_t length = 0;
  base::Duration age{};
  decode(response.status, response.has_date, response.answers_head, has_length, length, queue::Fixed{age});
  if (has_length) response.head_length = length;
  response.born_at = now - age;
  std::vector<base::Header> headers;
  for (uint64_t count = decode.number(); count > 0 && decode.ok(); --count) {
    base::Header& header = headers.emplace_back();
    decode(header.name, header.value);
  }
  response.headers = base::HeaderBlock(headers);
  response.tags = decode_texts(decode);
  response.body = std::make_shared<const std::string>(decode.take(decode.number()));
}

}  // namespace

std::string FillRecord::encode(const gateway::Stored* response, const gateway::Failure* failure,
                               base::Instant now) const {
  std::string bytes;
  queue::Encoder encoder(bytes);
  code_heading(encoder, *this);
  if (kind == Kind::failure) {
    encoder(failure->status, failure->body, failure->scope.samples.size());
    for (const gateway::RequestTraits& sample : failure->scope.samples) encoder(queue::Fixed{sample});
  }
  if (kind == Kind::variance || kind == Kind::response) encode_variance(encoder, response->variance.get());
  if (kind == Kind::response) encode_response(encoder, *response, now);
  return bytes;
}

std::optional<ReadFill> ReadFill::decode(std::string_view bytes, base::Instant now) {
  ReadFill fill;
  queue::Decoder decoder(bytes);
  code_heading(decoder, fill.record);
  const RecordKind kind = fill.record.kind;
  if (kind == RecordKind::failure) {
    auto failure = std::make_shared<gateway::Failure>();
    decoder(failure->status, failure->body);
    for (uint64_t count = decoder.number(); count > 0 && decoder.ok(); --count)
      decoder(queue::Fixed{failure->scope.samples.emplace_back()});
    fill.failure = std::move(failure);
  } else if (kind == RecordKind::variance || kind == RecordKind::response) {
    fill.response = std::make_shared<gateway::Stored>();
    fill.response->version = fill.record.version;
    fill.response->variance = decode_variance(decoder);
    if (kind == RecordKind::response) decode_response(decoder, *fill.response, now);
  }
  if (!decoder.ok() || !decoder.at_end() || kind > RecordKind::failure) return std::nullopt;
  return fill;
}

}  // namespace stockade::cluster
