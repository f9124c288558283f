#pragma once

// A queue's settings, as the API's attributes.

#include "service/sqs/call.h"

namespace stockade::service::sqs {

using Pairs = std::vector<std::pair<std::string, std::string>>;

// The last value under `name`, or an empty one.
std::string_view value_in(const Pairs& pairs, std::string_view name);

// Those of a queue made through the API.
queue::QueueSettings default_settings();

// On a fault, `settings` may be partly changed.
std::optional<Fault> apply_attributes(const Pairs& attributes, bool fifo, queue::QueueSettings& settings);

bool is_queue_attribute(std::string_view name);
Fault unknown_attribute(std::string_view name);
// Every attribute that has a value.
queue::Labels attributes_of(const Call& call, const QueueInfo& queue);

// The dead-letter queue that a RedrivePolicy among `attributes` names, if it is well formed.
std::optional<std::string> dead_letter_target(const Pairs& attributes);
// Whether `target` takes dead letters from the queue `source`.
std::optional<Fault> check_dead_letter_target(const Pairs& attributes, std::string_view source,
                                              const queue::Definition* target);

}  // namespace stockade::service::sqs
