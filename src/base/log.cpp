#include "base/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <array>
#include <atomic>
#include <utility>

#include "base/json_writer.h"
#include "base/text.h"

namespace stockade::base {
namespace {

constexpr std::array spdlog_levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                   spdlog::level::err, spdlog::level::off};

std::atomic<LogFormat> log_format{LogFormat::text};

spdlog::logger& logger() {
  static const auto instance = spdlog::stderr_logger_mt("stockade");
  return *instance;
}

}  // namespace

void configure_log(LogLevel least, LogFormat format) {
  log_format = format;
  logger().set_level(spdlog_levels[std::to_underlying(least)]);
  logger().set_pattern(format == LogFormat::json
                           ? R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})"
                           : "%Y-%m-%dT%H:%M:%S.%eZ %-7l %v",
                       spdlog::pattern_time_type::utc);
}

void log_line(LogLevel level, std::string_view message) {
  std::string line = printable(message);
  if (log_format == LogFormat::json) append_json_string(line, std::exchange(line, {}));
  logger().log(spdlog_levels[std::to_underlying(level)], line);
}

}  // namespace stockade::base
