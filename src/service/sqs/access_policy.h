#pragma once

// Edits of a queue's Policy document, which is stored for clients to read back and is never enforced.

#include <expected>

#include "service/sqs/call.h"

namespace stockade::service::sqs {

struct Grant {
  std::string label;
  std::vector<std::string> accounts;
  std::vector<std::string> actions;
};

// An empty `policy` is none, both here and in the result.
std::expected<std::string, Fault> add_grant(std::string_view policy, const Grant& grant,
                                            std::string_view queue_arn);
std::expected<std::string, Fault> remove_grant(std::string_view policy, std::string_view label);

}  // namespace stockade::service::sqs
