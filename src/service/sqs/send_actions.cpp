#include "service/sqs/actions.h"
#include "service/sqs/batch.h"
#include "service/sqs/message_format.h"

namespace stockade::service::sqs {
namespace {

using wire::sqs::Md5;

// What the answer for one entry needs, once the request is gone.
struct Echo {
  Md5 body{};
  std::optional<Md5> attributes;
  std::optional<Md5> trace_header;
  int64_t delay_seconds = 0;
};

Fault send_fault(const Call& call, const queue::Refusal& refusal, const Echo& echo, bool is_single) {
  constexpr std::string_view wrong_type =
      "The request include parameter that is not valid for this queue type.";
  switch (refusal.code) {
    case queue::Refusal::too_large:
      return {faults::invalid_parameter,
              fmt::format("One or more parameters {}. Reason: Message must be shorter than {} bytes.",
                          is_single ? "are invalid" : "cannot be validated", refusal.limit)};
    case queue::Refusal::unwanted_delay:
      return faults::bad_value("DelaySeconds", std::to_string(echo.delay_seconds), wrong_type);
    case queue::Refusal::unwanted_deduplication_id:
      return {faults::invalid_parameter,
              fmt::format("The parameter MessageDeduplicationId is invalid. Reason: {}", wrong_type)};
    case queue::Refusal::missing_group:
      return {is_single ? faults::missing_parameter : faults::invalid_parameter,
              call.fault_for(refusal).message};
    default:
      return call.fault_for(refusal);
  }
}

queue::Submission read_submission(const Fields& fields, std::string& attribute_storage, Echo& echo) {
  queue::Submission submission;
  queue::Content& content = submission.content;
  content.body = fields.required("MessageBody");
  content.group = read_token(fields, "MessageGroupId");
  content.deduplication_id = read_token(fields, "MessageDeduplicationId");
  if (const auto delay = fields.integer("DelaySeconds", 0, 900, "DelaySeconds must be >= 0 and <= 900.")) {
    submission.delay = std::chrono::seconds(echo.delay_seconds = *delay);
  }
  EncodedAttributes attributes = read_message_attributes(fields);
  submission.attribute_bytes = attributes.counted_bytes;
  content.attributes = attribute_storage = std::move(attributes.bytes);
  if (!content.attributes.empty()) echo.attributes = wire::sqs::md5(content.attributes);
  content.trace_header = read_trace_header(fields);
  if (!content.trace_header.empty()) echo.trace_header = trace_header_digest(content.trace_header);
  return submission;
}

void answer_send(Call& call, Batch& batch, const std::vector<Echo>& echoes,
                 const queue::Outcome<Outcomes<Sent>>& outcomes) {
  const auto to_fault = [&](size_t i, const queue::Refusal& refusal) {
    return send_fault(call, refusal, echoes[i], batch.is_single());
  };
  if (!outcomes) return call.fail(to_fault(0, outcomes.error()));
  batch.respond(call, *outcomes, to_fault,
                [&](ResultWriter& out, size_t i, const queue::Outcome<Sent>& sent) {
                  write_message_id(out, sent->id);
                  write_digest(out, "MD5OfMessageBody", echoes[i].body);
                  if (const auto& digest = echoes[i].attributes)
                    write_digest(out, "MD5OfMessageAttributes", *digest);
                  if (const auto& digest = echoes[i].trace_header)
                    write_digest(out, "MD5OfMessageSystemAttributes", *digest);
                  if (sent->fifo) out.plain("SequenceNumber", sequence_number(sent->sequence));
                });
}

void send_entries(CallPtr call, const Fields& input, std::string queue, Batch batch) {
  SendCall send{.queue = std::move(queue), .strict_deduplication = true};
  send.entries.reserve(batch.size());
  std::vector<Echo> echoes(batch.size());
  std::array<std::string, max_batch_entries> attributes;
  std::array<std::string_view, max_batch_entries> bodies;
  std::array<Md5, max_batch_entries> digests{};
  const std::string_view request_trace = request_trace_header(call->exchange().request());
  size_t total_bytes = 0;
  for (size_t i = 0; i < batch.size(); ++i) {
    queue::Submission submission = read_submission(batch.fields(input, i), attributes[i], echoes[i]);
    total_bytes += submission.content.body.size() + submission.attribute_bytes;
    if (batch.fault(i)) continue;
    bodies[i] = submission.content.body;
    submission.content.body_digest = {digests[i].data(), digests[i].size()};
    submission.content.sender = call->caller();
    if (submission.content.trace_header.empty()) submission.content.trace_header = request_trace;
    send.entries.push_back(submission);
  }
  if (!batch.is_single() && total_bytes > queue::max_message_bytes) {
    input.reject({faults::batch_too_long,
                  fmt::format("Batch requests cannot be longer than {} bytes. You have sent {} bytes.",
                              queue::max_message_bytes, total_bytes)});
  }
  if (call->refused()) return;
  wire::sqs::md5_each(std::span(bodies).first(batch.size()), digests);
  for (size_t i = 0; i < batch.size(); ++i) echoes[i].body = digests[i];

  Broker& broker = call->broker();
  broker.send(send, with_outcome(std::move(call), [batch = std::move(batch), echoes = std::move(echoes)](
                                                      CallPtr resumed, const auto& outcomes) mutable {
                answer_send(*resumed, batch, echoes, outcomes);
              }));
}

}  // namespace

void send_message(CallPtr call, const Fields& input) {
  std::string queue = call->queue_named(input);
  send_entries(std::move(call), input, std::move(queue), Batch::of_one());
}

void send_message_batch(CallPtr call, const Fields& input) {
  std::string queue = call->queue_named(input);
  send_entries(
      std::move(call), input, std::move(queue),
      Batch::read(input, {"Successful", "SendMessageBatchResultEntry"}, "SendMessageBatchRequestEntry"));
}

}  // namespace stockade::service::sqs
