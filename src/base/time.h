#pragma once

#include <chrono>
#include <string>

namespace stockade::base {

using Duration = std::chrono::nanoseconds;

// Intervals use the steady clock. Deadlines that are stored, or shown to a client, use wall time.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
using WallTime = std::chrono::sys_time<std::chrono::milliseconds>;

inline Instant now() { return std::chrono::steady_clock::now(); }

inline WallTime wall_now() noexcept {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

constexpr double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

constexpr Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// For people: "850us", "12.5ms", "30s", "5m".
std::string format_duration(Duration duration);

}  // namespace stockade::base

namespace stockade {
using namespace std::chrono_literals;
}
