#pragma once

#include <memory>
#include <optional>
#include <string>

#include "service/broker/broker.h"

namespace stockade::service {

// The calls that go to a queue's owner. These numbers pass between nodes.
enum class Operation : uint8_t {
  send,
  receive,
  watch,
  remove,
  change_leases,
  dead_letter,
  peek,
  describe,
  list,
  update,
  destroy,
  purge,
  start_move,
  cancel_move,
};

// Takes a transcribed Outcome.
using Answer = std::move_only_function<void(std::string outcome)>;

// Makes the transcribed call on `broker`. Returns its wait, if it has one.
Broker::WaitId perform(Broker& broker, Operation operation, std::shared_ptr<const std::string> call,
                       Answer answer);

// A refusal is transcribed alike whatever the call.
std::string transcribe_refusal(queue::Refusal::Code code, std::string message);
bool is_misplaced(std::string_view outcome);
// What a receive and a watch both answer when they find nothing.
std::string transcribe_nothing_found();

}  // namespace stockade::service
