#include "service/sqs/actions.h"
#include "service/sqs/batch.h"
#include "service/sqs/message_format.h"

namespace stockade::service::sqs {
namespace {

queue::Receipt read_receipt(const Fields& fields, std::string_view queue) {
  const std::string_view handle = fields.required("ReceiptHandle");
  if (const auto receipt = receipt_in(handle, queue)) return *receipt;
  fields.reject(
      {faults::invalid_handle, fmt::format("The input receipt handle \"{}\" is not a valid receipt handle.",
                                           faults::quotable(handle))});
  return {};
}

Fault lease_fault(const Call& call, const queue::Refusal& refusal, const queue::LeaseChange& change,
                  std::string_view queue) {
  const Handle characters = handle_of(change.receipt, queue);
  const std::string_view handle(characters.data(), characters.size());
  switch (refusal.code) {
    case queue::Refusal::lease_lost:
      return faults::bad_value("ReceiptHandle", handle,
                               "Message does not exist or is not available for visibility timeout change.");
    case queue::Refusal::lease_expired:
      return faults::bad_value("ReceiptHandle", handle, "The receipt handle has expired.");
    case queue::Refusal::lease_too_long:
      return faults::bad_value("VisibilityTimeout", std::to_string(change.duration / 1s),
                               "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]");
    default:
      return call.fault_for(refusal);
  }
}

// `asked` has what each entry of the batch asked for.
auto answering(CallPtr call, Batch batch, std::string queue, std::vector<queue::LeaseChange> asked) {
  return with_value(std::move(call),
                    [batch = std::move(batch), queue = std::move(queue), asked = std::move(asked)](
                        CallPtr resumed, const Outcomes<>& outcomes) mutable {
                      batch.respond(
                          *resumed, outcomes,
                          [&](size_t i, const queue::Refusal& refusal) {
                            return lease_fault(*resumed, refusal, asked[i], queue);
                          },
                          [](ResultWriter&, size_t, const queue::Outcome<>&) {});
                    });
}

void delete_entries(CallPtr call, const Fields& input, Batch batch) {
  RemoveCall remove{call->queue_named(input)};
  if (call->refused()) return;
  std::vector<queue::LeaseChange> asked(batch.size());
  remove.receipts.reserve(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    asked[i].receipt = read_receipt(batch.fields(input, i), remove.queue);
    if (!batch.fault(i)) remove.receipts.push_back(asked[i].receipt);
  }
  Broker& broker = call->broker();
  broker.remove(remove, answering(std::move(call), std::move(batch), remove.queue, std::move(asked)));
}

void change_entries(CallPtr call, const Fields& input, Batch batch) {
  ChangeLeaseCall change{call->queue_named(input)};
  if (call->refused()) return;
  std::vector<queue::LeaseChange> asked(batch.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    const Fields fields = batch.fields(input, i);
    asked[i].receipt = read_receipt(fields, change.queue);
    const auto seconds = fields.integer("VisibilityTimeout", 0, 43'200, "Must be between 0 and 43200.");
    // Only in a batch is it optional.
    if (!seconds && batch.is_single()) fields.reject(faults::missing("VisibilityTimeout"));
    asked[i].duration = std::chrono::seconds(seconds.value_or(0));
    if (!batch.fault(i)) change.entries.push_back(asked[i]);
  }
  Broker& broker = call->broker();
  broker.change_leases(change, answering(std::move(call), std::move(batch), change.queue, std::move(asked)));
}

}  // namespace

void delete_message(CallPtr call, const Fields& input) {
  delete_entries(std::move(call), input, Batch::of_one());
}

void delete_message_batch(CallPtr call, const Fields& input) {
  delete_entries(
      std::move(call), input,
      Batch::read(input, {"Successful", "DeleteMessageBatchResultEntry"}, "DeleteMessageBatchRequestEntry"));
}

void change_message_visibility(CallPtr call, const Fields& input) {
  change_entries(std::move(call), input, Batch::of_one());
}

void change_message_visibility_batch(CallPtr call, const Fields& input) {
  change_entries(std::move(call), input,
                 Batch::read(input, {"Successful", "ChangeMessageVisibilityBatchResultEntry"},
                             "ChangeMessageVisibilityBatchRequestEntry"));
}

}  // namespace stockade::service::sqs
