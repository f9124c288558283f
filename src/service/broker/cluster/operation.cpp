#include "service/broker/cluster/operation.h"

#include "service/broker/cluster/transcript.h"

namespace stockade::service {
namespace {

template <class Result, class Call, class T>
Broker::WaitId perform_with(Broker& broker, Result (Broker::*method)(Call, Broker::Done<T>),
                            TranscriptReader& reader, Answer& answer) {
  std::remove_cvref_t<Call> call;
  reader(call);
  if (!reader.is_sound()) {
    answer(transcribe_refusal(queue::Refusal::invalid, "a forwarded call is malformed"));
    return 0;
  }
  auto done = [answer = std::move(answer)](const queue::Outcome<T>& outcome) mutable {
    answer(transcribe(outcome));
  };
  if constexpr (std::is_void_v<Result>) {
    (broker.*method)(std::move(call), std::move(done));
    return 0;
  } else {
    return (broker.*method)(std::move(call), std::move(done));
  }
}

}  // namespace

Broker::WaitId perform(Broker& broker, Operation operation, std::shared_ptr<const std::string> call,
                       Answer answer) {
  TranscriptReader reader(std::move(call));
  const auto with = [&](auto method) { return perform_with(broker, method, reader, answer); };
  switch (operation) {
    case Operation::send:
      return with(&Broker::send);
    case Operation::receive:
      return with(&Broker::receive);
    case Operation::watch:
      return with(&Broker::watch);
    case Operation::remove:
      return with(&Broker::remove);
    case Operation::change_leases:
      return with(&Broker::change_leases);
    case Operation::dead_letter:
      return with(&Broker::dead_letter);
    case Operation::peek:
      return with(&Broker::peek);
    case Operation::describe:
      return with(&Broker::describe);
    case Operation::list:
      return with(&Broker::list);
    case Operation::update:
      return with(&Broker::update);
    case Operation::destroy:
      return with(&Broker::destroy);
    case Operation::purge:
      return with(&Broker::purge);
    case Operation::start_move:
      return with(&Broker::start_move);
    case Operation::cancel_move:
      return with(&Broker::cancel_move);
  }
  answer(transcribe_refusal(queue::Refusal::invalid, "a forwarded call is of an unknown kind"));
  return 0;
}

std::string transcribe_refusal(queue::Refusal::Code code, std::string message) {
  return transcribe(queue::Outcome<>(queue::refuse(code, std::move(message))));
}

bool is_misplaced(std::string_view outcome) {
  queue::Decoder decoder(outcome);
  return decoder.number() == 0 && decoder.number() == queue::Refusal::misplaced;
}

// An empty list and a count of zero are the same bytes.
std::string transcribe_nothing_found() { return transcribe(queue::Outcome<uint64_t>(0)); }

}  // namespace stockade::service
