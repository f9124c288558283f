#include "base/time.h"

#include <fmt/core.h>

namespace stockade::base {

std::string format_duration(Duration duration) {
  const double seconds = to_seconds(duration);
  if (duration == 0s) return "0s";
  if (duration < 999us) return fmt::format("{:.3g}us", seconds * 1e6);
  if (duration < 999ms) return fmt::format("{:.3g}ms", seconds * 1e3);
  if (duration < 2min) return fmt::format("{:.3g}s", seconds);
  if (duration < 2h) return fmt::format("{:.3g}m", seconds / 60);
  if (duration < 48h) return fmt::format("{:.3g}h", seconds / 3600);
  return fmt::format("{:.4g}d", seconds / 86400);
}

}  // namespace stockade::base
