#pragma once

#include <span>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace stockade::bench {

// Ends the program: a measurement of wrong answers is worth nothing.
[[noreturn]] void give_up(std::string_view problem, std::string_view evidence = {});

// Arguments of the form name=value.
class Options {
 public:
  explicit Options(std::span<char*> arguments) : arguments_(arguments) {}

  std::string_view text(std::string_view name, std::string_view fallback = {}) const;

  template <class Number = uint64_t>
  Number number(std::string_view name, std::type_identity_t<Number> fallback = 0) const {
    if (text(name).empty()) return fallback;
    const auto value = base::parse_number<Number>(text(name));
    if (!value) give_up("not a number", name);
    return *value;
  }

 private:
  std::span<char*> arguments_;
};

}  // namespace stockade::bench
