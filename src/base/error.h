#pragma once

#include <fmt/core.h>

#include <expected>
#include <source_location>
#include <string>

namespace stockade::base {

// An expected failure, in words that an operator can act on. It never holds a secret.
struct Error {
  std::string message;
};

template <class T = void>
using Result = std::expected<T, Error>;

template <class... Args>
std::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
  return std::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

// What an `errno` value means.
std::string describe_errno(int number);

[[noreturn]] void abort_with(const char* broken, std::source_location where);

// Aborts, in release builds too, unless `holds`.
inline void invariant(bool holds, const char* statement,
                      std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]]
    abort_with(statement, where);
}

}  // namespace stockade::base
