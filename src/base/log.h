#pragma once

#include <fmt/core.h>

#include <string_view>

namespace stockade::base {

enum class LogLevel { debug, info, warning, error, off };
enum class LogFormat { text, json };

void configure_log(LogLevel least, LogFormat format);

// Writes one line to standard error, with control characters escaped.
void log_line(LogLevel level, std::string_view message);

template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  log_line(level, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace stockade::base
