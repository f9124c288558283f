#include "backend/values/datetime.h"

#include <algorithm>
#include <array>

#include "backend/values/datetime_parser.h"
#include "backend/values/scanner.h"

namespace stockade::backend {
namespace {

bool is_special_datetime(std::string_view text) {
  static constexpr std::array<std::string_view, 4> words{"infinity", "-infinity", "epoch", "now"};
  return std::ranges::any_of(words, [&](std::string_view word) { return base::iequals(text, word); });
}

void append_two_digits(std::string& out, char separator, int64_t number) {
  base::append(out, separator, static_cast<char>('0' + number / 10), static_cast<char>('0' + number % 10));
}

void append_date(std::string& out, const DateTime& value) {
  const base::Digits year(value.year.value_or(0));
  out.append(4 - std::min<size_t>(4, std::string_view(year).size()), '0');
  out += year;
  append_two_digits(out, '-', value.month.value_or(0));
  append_two_digits(out, '-', value.day.value_or(0));
}

void append_time(std::string& out, const DateTime& value) {
  constexpr size_t max_fraction_digits = 9;  // The server rounds to six.
  append_two_digits(out, ' ', value.hour);
  append_two_digits(out, ':', value.minute);
  append_two_digits(out, ':', value.second);
  if (!value.fraction.empty())
    base::append(out, '.', std::string_view(value.fraction).substr(0, max_fraction_digits));
}

void append_zone(std::string& out, const DateTime& value) {
  if (!value.zone_name.empty()) base::append(out, ' ', value.zone_name);
  if (!value.utc_offset) return;
  const std::chrono::hh_mm_ss offset(*value.utc_offset);
  append_two_digits(out, offset.is_negative() ? '-' : '+', offset.hours().count());
  append_two_digits(out, ':', offset.minutes().count());
  if (offset.seconds().count() != 0) append_two_digits(out, ':', offset.seconds().count());
}

}  // namespace

base::Result<std::string> normalize_datetime(std::string_view text, SqlType::Form form) {
  using Form = SqlType::Form;
  text = base::trim(text);
  if (is_special_datetime(text)) return std::string(text);
  const auto value = parse_datetime(text);
  if (!value) return std::unexpected(value.error());

  const bool stores_date = form != Form::time && form != Form::timetz;
  const bool stores_zone = form == Form::timestamptz || form == Form::timetz;
  if (stores_date && !value->year) return base::fail("is not a date; write it as YYYY-MM-DD");
  if (!stores_date && (value->year || !value->has_time))
    return base::fail("is not a time of day alone; write it as hh:mm:ss");
  const bool is_utc =
      value->utc_offset.value_or(std::chrono::seconds(0)).count() == 0 &&
      (value->zone_name.empty() || value->zone_name == "UTC" || value->zone_name == "Etc/UTC");
  if (!stores_zone && !is_utc)
    return base::fail("has a time-zone offset, which this type would drop; use timestamptz, or send UTC");
  if (form == Form::date &&
      (value->hour + value->minute + value->second > 0 || has_nonzero_digit(value->fraction)))
    return base::fail("has a time of day, which a date would drop");

  std::string normalized;
  normalized.reserve(sizeof "2025-03-04 09:00:00.123456789+01:00");
  if (stores_date) append_date(normalized, *value);
  if (form != Form::date) append_time(normalized, *value);
  if (stores_zone) append_zone(normalized, *value);
  if (value->is_bc) normalized += " BC";
  if (!stores_date) normalized.erase(0, 1);
  return normalized;
}

}  // namespace stockade::backend
