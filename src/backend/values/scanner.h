#pragma once

#include <algorithm>
#include <string_view>

#include "base/text.h"

namespace stockade::backend {

// A cursor over text. Each `take` function advances past what it returns or matches.
struct Scanner {
  std::string_view rest;

  // NUL past the end.
  char peek(size_t offset = 0) const { return offset < rest.size() ? rest[offset] : '\0'; }

  bool take_prefix(std::string_view prefix) {
    if (!rest.starts_with(prefix)) return false;
    rest.remove_prefix(prefix.size());
    return true;
  }

  // Takes one of `separators` if a digit follows it.
  bool take_before_digit(std::string_view separators) {
    if (!base::is_digit(peek(1)) || !separators.contains(peek())) return false;
    rest.remove_prefix(1);
    return true;
  }

  std::string_view take_while(auto matches) {
    const std::string_view taken(rest.begin(), std::ranges::find_if_not(rest, matches));
    rest.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_digits() {
    return take_while([](char c) { return base::is_digit(c); });
  }
  std::string_view take_letters() {
    return take_while([](char c) { return base::is_letter(c); });
  }

  // Digits, with a fraction if one follows.
  std::string_view take_decimal() {
    const std::string_view start = rest;
    if (!take_digits().empty() && take_before_digit(".")) take_digits();
    return start.substr(0, start.size() - rest.size());
  }
};

inline bool has_nonzero_digit(std::string_view text) {
  return text.find_first_of("123456789") != std::string_view::npos;
}

}  // namespace stockade::backend
