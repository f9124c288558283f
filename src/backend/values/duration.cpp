#include "backend/values/duration.h"

#include <algorithm>
#include <map>
#include <optional>

#include "backend/values/scanner.h"

namespace stockade::backend {
namespace {

// In each of these formats a leading sign applies to the whole duration, and in PostgreSQL's only to the
// first field. So each function takes the text after the sign, and signs every field. Nothing if it is
// another format.

// "P1DT2H", and Java's "PT-1H-30M".
std::optional<std::string> rewrite_iso_duration(Scanner scanner, bool is_negative) {
  if (!scanner.take_prefix("P")) return std::nullopt;
  std::string interval = "P";
  while (!scanner.rest.empty()) {
    if (scanner.take_prefix("T")) interval += 'T';
    if (scanner.take_prefix("-") != is_negative) interval += '-';
    const std::string_view number = scanner.take_decimal();
    interval += number;
    if (scanner.take_before_digit(",")) base::append(interval, '.', scanner.take_digits());
    const std::string_view unit = scanner.rest.substr(0, 1);
    if (number.empty() || !base::is_letter(scanner.peek())) return std::nullopt;
    interval += unit;
    scanner.take_prefix(unit);
  }
  return interval;
}

// Go's "1h30m0.5s" and "1.5µs".
std::optional<std::string> rewrite_unit_duration(Scanner scanner, char sign) {
  static const std::map<std::string_view, std::string_view> units{{"w", "weeks"},
                                                                  {"d", "days"},
                                                                  {"h", "hours"},
                                                                  {"m", "minutes"},
                                                                  {"s", "seconds"},
                                                                  {"ms", "milliseconds"},
                                                                  {"us", "microseconds"},
                                                                  {"\u00B5s", "microseconds"},
                                                                  {"\u03BCs", "microseconds"},
                                                                  {"ns", "microseconds"}};
  std::string interval;
  do {
    std::string number(scanner.take_decimal());
    const auto unit = units.find(scanner.take_while([](char c) { return c != ' ' && !base::is_digit(c); }));
    if (number.empty() || unit == units.end()) return std::nullopt;
    if (unit->first == "ns")
      number = fmt::format("{:.3f}", base::parse_number<double>(number).value_or(0) / 1000);
    base::append(interval, interval.empty() ? "" : " ", sign, number, ' ', unit->second);
    scanner.take_prefix(" ");
  } while (!scanner.rest.empty());
  return interval;
}

// "h:mm:ss", with an optional fraction, and nothing after it.
std::optional<std::string> rewrite_clock(Scanner scanner) {
  std::string clock(scanner.rest);
  if (scanner.take_digits().empty()) return std::nullopt;
  for (int field = 0; field < 2; ++field) {
    if (!scanner.take_before_digit(":") || scanner.take_digits().size() != 2) return std::nullopt;
  }
  if (scanner.take_before_digit(".,")) scanner.take_digits();
  std::ranges::replace(clock, ',', '.');
  return scanner.rest.empty() ? std::optional(clock) : std::nullopt;
}

// .NET's "1.02:03:04.5" and "1:2:03:04", and Python's "-1 day, 23:00:00", whose clock is always positive.
std::optional<std::string> rewrite_days_and_clock(Scanner scanner, char sign) {
  const std::string_view days = scanner.take_digits();
  const bool is_python = scanner.take_prefix(" day, ") || scanner.take_prefix(" days, ");
  if (days.empty() || (!is_python && !scanner.take_before_digit(".:"))) return std::nullopt;
  return rewrite_clock(scanner).transform([&](const std::string& clock) {
    return fmt::format("{}{} days {}{}", sign, days, is_python ? '+' : sign, clock);
  });
}

}  // namespace

base::Result<std::string> normalize_duration(std::string_view text) {
  text = base::trim(text);
  Scanner scanner{text};
  const bool is_negative = scanner.take_prefix("-");
  if (!is_negative) scanner.take_prefix("+");
  const char sign = is_negative ? '-' : '+';
  if (const auto number = base::parse_number<double>(scanner.rest);
      number && base::is_digit(scanner.peek())) {
    if (*number == 0) return "0";
    return base::fail("is ambiguous: a duration needs a unit; write it as in PT90S or 90 seconds");
  }
  if (auto interval = rewrite_iso_duration(scanner, is_negative)) return std::move(*interval);
  if (auto interval = rewrite_unit_duration(scanner, sign)) return std::move(*interval);
  if (auto interval = rewrite_days_and_clock(scanner, sign)) return std::move(*interval);

  // The clock of "-1 23:00:00" is positive for Django, and negative in standard SQL. The server ignores
  // parentheses.
  const bool has_unsigned_clock = !scanner.take_digits().empty() && scanner.take_before_digit(" ");
  if (is_negative && (has_unsigned_clock || text.contains('(')))
    return base::fail("is ambiguous: its sign may apply to one field or to all; write it as in -PT1H30M");
  return std::string(text);
}

}  // namespace stockade::backend
