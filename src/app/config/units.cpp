#include "app/config/units.h"

#include <array>
#include <cmath>
#include <optional>
#include <span>

#include "base/text.h"

namespace stockade::app {
namespace {

struct Unit {
  std::string_view name;
  double size;
};

constexpr auto nanoseconds_in = std::to_array<Unit>(
    {{"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}});

constexpr auto bytes_in = std::to_array<Unit>({{"B", 1},
                                               {"kB", 1e3},
                                               {"MB", 1e6},
                                               {"GB", 1e9},
                                               {"TB", 1e12},
                                               {"KiB", 0x1p10},
                                               {"MiB", 0x1p20},
                                               {"GiB", 0x1p30},
                                               {"TiB", 0x1p40}});

// Far enough below the clocks' range that adding it to the present cannot overflow.
constexpr double longest_nanoseconds = 3650 * 86400e9;
constexpr double most_bytes = 0x1p60;

constexpr std::string_view digits_and_point = "0123456789.";

std::string_view take_prefix(std::string_view& rest, size_t length) {
  const std::string_view taken = rest.substr(0, length);
  rest = base::trim(rest.substr(taken.size()));
  return taken;
}

std::optional<double> take_number(std::string_view& rest) {
  return base::parse_number<double>(take_prefix(rest, rest.find_first_not_of(digits_and_point)));
}

std::optional<double> take_unit(std::string_view& rest, std::span<const Unit> units) {
  const std::string_view name = base::trim(take_prefix(rest, rest.find_first_of(digits_and_point)));
  for (const Unit& unit : units) {
    if (base::iequals(name, unit.name)) return unit.size;
  }
  return std::nullopt;
}

}  // namespace

base::Result<base::Duration> parse_duration(std::string_view text) {
  text = base::trim(text);
  if (text == "0") return base::Duration::zero();
  double total = 0;
  do {
    const auto count = take_number(text);
    const auto unit = take_unit(text, nanoseconds_in);
    if (!count || !unit)
      return base::fail(R"(expected a duration with its unit, such as "250ms", "30s", "5m", "2h" or "7d")");
    total += *count * *unit;
  } while (!text.empty());
  if (total > longest_nanoseconds) return base::fail(R"(too long; the most is "3650d")");
  return base::Duration(std::llround(total));
}

base::Result<uint64_t> parse_bytes(std::string_view text) {
  text = base::trim(text);
  const auto count = take_number(text);
  const auto unit = text.empty() ? 1.0 : take_unit(text, bytes_in);
  if (!count || !unit || !text.empty())
    return base::fail(R"(expected a size such as "512B", "64KiB", "256MiB" or "2GB")");
  if (*count * *unit > most_bytes) return base::fail("too large");
  return static_cast<uint64_t>(std::llround(*count * *unit));
}

base::Result<double> parse_rate(std::string_view text) {
  text = base::trim(text);
  if (const auto count = take_number(text); count && take_prefix(text, 1) == "/") {
    auto period = parse_duration(text);
    if (!period) period = parse_duration("1" + std::string(text));
    if (period && *period > 0s && *count > 0) return *count / base::to_seconds(*period);
  }
  return base::fail(R"(expected a rate above zero, such as "50/s", "1000/m" or "5/10s")");
}

}  // namespace stockade::app
