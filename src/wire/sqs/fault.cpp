#include "wire/sqs/fault.h"

#include <fmt/core.h>

#include "base/text.h"

namespace stockade::wire::sqs {

std::string quotable(std::string_view text) {
  std::string safe = base::printable(text.substr(0, 1024));
  // XML has no way to write these two.
  for (const std::string_view noncharacter : {"\uFFFE", "\uFFFF"}) {
    for (size_t at = 0; (at = safe.find(noncharacter, at)) != std::string::npos;)
      safe.replace(at, 3, "\uFFFD");
  }
  return safe;
}

Fault bad_value(std::string_view parameter, std::string_view value, std::string_view reason) {
  return {invalid_parameter, fmt::format("Value {} for parameter {} is invalid. Reason: {}", quotable(value),
                                         parameter, reason)};
}

Fault missing(std::string_view parameter) {
  return {missing_parameter, fmt::format("The request must contain the parameter {}.", parameter)};
}

}  // namespace stockade::wire::sqs
