#include "backend/values/datetime_parser.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "backend/values/scanner.h"

namespace stockade::backend {
namespace {

namespace chrono = std::chrono;

constexpr std::array<std::string_view, 12> month_names{"january",   "february", "march",    "april",
                                                       "may",       "june",     "july",     "august",
                                                       "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> weekday_names{"sunday",   "monday", "tuesday", "wednesday",
                                                        "thursday", "friday", "saturday"};

struct ZoneAbbreviation {
  std::string_view name;
  int offset_minutes;
};

// Those with one meaning in today's IANA time zone database. CST, CDT, IST and PST have several.
constexpr auto zone_abbreviations = std::to_array<ZoneAbbreviation>(
    {{"Z", 0},       {"UTC", 0},    {"UT", 0},     {"GMT", 0},    {"WET", 0},    {"WEST", 60},
     {"BST", 60},    {"CET", 60},   {"CEST", 120}, {"EET", 120},  {"EEST", 180}, {"MSK", 180},
     {"WAT", 60},    {"CAT", 120},  {"SAST", 120}, {"EAT", 180},  {"PKT", 300},  {"WIB", 420},
     {"HKT", 480},   {"AWST", 480}, {"JST", 540},  {"KST", 540},  {"ACST", 570}, {"ACDT", 630},
     {"AEST", 600},  {"AEDT", 660}, {"NZST", 720}, {"NZDT", 780}, {"HST", -600}, {"AKST", -540},
     {"AKDT", -480}, {"PDT", -420}, {"MST", -420}, {"MDT", -360}, {"EST", -300}, {"EDT", -240}});

// A name may be shortened to three letters or more.
std::optional<int> find_name_index(std::span<const std::string_view> names, std::string_view word) {
  const auto found = std::ranges::find_if(
      names, [&](std::string_view name) { return word.size() >= 3 && base::istarts_with(name, word); });
  return found == names.end() ? std::nullopt : std::optional<int>(found - names.begin());
}

// -1 if `digits` is empty or too long, which fails every range check.
int parse_field(std::string_view digits) { return base::parse_number<int>(digits).value_or(-1); }

// Each `take` function returns false for text that is not a date or time.
class DateTimeParser {
 public:
  explicit DateTimeParser(std::string_view text) : scanner_{text} {}

  base::Result<DateTime> parse() {
    const bool is_parsed = scanner_.take_prefix("/Date(") ? take_dotnet_timestamp() : take_tokens();
    if (is_ambiguous_)
      return base::fail("is ambiguous: the date reads more than one way; write it as YYYY-MM-DD");
    const int date_field_count = (value_.year ? 1 : 0) + (value_.month ? 1 : 0) + (value_.day ? 1 : 0);
    if (!is_parsed || date_field_count % 3 != 0)
      return base::fail("is not a date or time in a known format; write it as YYYY-MM-DDThh:mm:ss+hh:mm");
    return check_ranges().and_then([&] { return resolve_zone(); }).transform([&] { return value_; });
  }

 private:
  bool take_tokens() {
    // ICU puts a narrow or a no-break space before AM and PM.
    constexpr std::string_view narrow_space = "\u202F";
    constexpr std::string_view no_break_space = "\u00A0";
    if (scanner_.peek() == '+' && base::is_digit(scanner_.peek(5)))
      scanner_.take_prefix("+");  // An expanded year.
    while (!scanner_.rest.empty()) {
      const char next = scanner_.peek();
      if (base::is_digit(next)) {
        if (!take_number()) return false;
      } else if (base::is_letter(next)) {
        if (!take_word()) return false;
      } else if (next == '+' || next == '-') {
        // In "2025-03-04-10:00" the hyphen more likely precedes a time than an offset.
        if ((next == '-' && !value_.has_time) || !take_offset()) return false;
      } else if (next == '[') {
        if (!take_annotation()) return false;
      } else if (next == '(') {
        return value_.utc_offset &&
               scanner_.rest.ends_with(')');  // JavaScript's localized name for the offset.
      } else if (!scanner_.take_prefix(" ") && !scanner_.take_prefix(",") &&
                 !scanner_.take_prefix(narrow_space) && !scanner_.take_prefix(no_break_space)) {
        return false;
      }
    }
    return true;
  }

  bool take_number() {
    const std::string_view digits = scanner_.take_digits();
    if (digits.size() <= 2 && (scanner_.peek() == ':' || is_before_meridiem())) return take_time(digits);
    if (!value_.month && scanner_.take_before_digit("-/.")) return take_numeric_date(digits);
    if (digits.size() == 8 && !value_.month)
      return set_date(digits.substr(0, 4), digits.substr(4, 2), digits.substr(6));
    if (digits.size() == 6 || (digits.size() == 4 && value_.year && value_.day))
      return take_basic_time(digits);

    // A day or a year, beside a month's name.
    std::optional<int>& field = digits.size() == 4 ? value_.year : value_.day;
    is_ambiguous_ = digits.size() <= 2 && field;  // A two-digit year.
    if (field || (digits.size() > 2 && digits.size() != 4)) return false;
    field = parse_field(digits);
    for (const std::string_view suffix : {"st", "nd", "rd", "th", ". "}) scanner_.take_prefix(suffix);
    take_date_separator();
    if (digits.size() == 4) scanner_.take_before_digit(":");  // The common log format.
    return true;
  }

  void take_date_separator() {
    const bool is_date_complete = value_.year && value_.month && value_.day;
    if (!is_date_complete && !value_.has_time && !scanner_.take_prefix("-")) scanner_.take_prefix("/");
  }

  bool is_before_meridiem() const {
    const std::string_view word = Scanner{base::trim(scanner_.rest)}.take_letters();
    return base::iequals(word, "am") || base::iequals(word, "pm");
  }

  bool take_numeric_date(std::string_view first) {
    const std::string_view second = scanner_.take_digits();
    if (!scanner_.take_before_digit("-/.")) return false;
    const std::string_view third = scanner_.take_digits();
    if (first.size() >= 4) return set_date(first, second, third);
    if (third.size() == 4 && parse_field(first) > 12) return set_date(third, second, first);
    if (third.size() == 4 && (parse_field(second) > 12 || parse_field(first) == parse_field(second)))
      return set_date(third, first, second);
    is_ambiguous_ = true;
    return false;
  }

  bool set_date(std::string_view year, std::string_view month, std::string_view day) {
    if (value_.year || value_.day) return false;
    value_.year = parse_field(year);
    value_.month = parse_field(month);
    value_.day = parse_field(day);
    return true;
  }

  bool take_time(std::string_view hour) {
    value_.hour = parse_field(hour);
    if (scanner_.take_before_digit(":")) value_.minute = parse_field(scanner_.take_digits());
    if (scanner_.take_before_digit(":")) {
      value_.second = parse_field(scanner_.take_digits());
      if (scanner_.take_before_digit(".,")) value_.fraction = scanner_.take_digits();
    }
    return !std::exchange(value_.has_time, true);
  }

  // hhmm or hhmmss.
  bool take_basic_time(std::string_view digits) {
    value_.hour = parse_field(digits.substr(0, 2));
    value_.minute = parse_field(digits.substr(2, 2));
    if (digits.size() == 6) {
      value_.second = parse_field(digits.substr(4));
      if (scanner_.take_before_digit(".,")) value_.fraction = scanner_.take_digits();
    }
    return !std::exchange(value_.has_time, true);
  }

  // The sign is ISO 8601's, also after "GMT", where PostgreSQL would take POSIX's and invert it.
  bool take_offset() {
    const int sign = scanner_.peek() == '-' ? -1 : 1;
    if (!scanner_.take_before_digit("+-")) return false;
    std::array<int, 3> fields{};
    const std::string_view digits = scanner_.take_digits();
    if (digits.size() > 6) return false;
    const size_t hour_size = 2 - digits.size() % 2;
    fields[0] = parse_field(digits.substr(0, hour_size));
    for (size_t index = 1, position = hour_size; index < fields.size(); ++index, position += 2) {
      if (position < digits.size()) {
        fields[index] = parse_field(digits.substr(position, 2));
      } else if (scanner_.take_before_digit(":")) {
        fields[index] = parse_field(scanner_.take_digits());
      }
    }
    if (fields[0] > 18 || std::ranges::any_of(fields, [](int field) { return field < 0 || field > 59; }))
      return false;
    const chrono::seconds offset =
        sign * (chrono::hours(fields[0]) + chrono::minutes(fields[1]) + chrono::seconds(fields[2]));
    // Go repeats the offset of a zone that has no abbreviation.
    return std::exchange(value_.utc_offset, offset).value_or(offset) == offset;
  }

  bool take_word() {
    const std::string_view start = scanner_.rest;
    const std::string_view word = scanner_.take_letters();
    if (base::iequals(word, "t") || word == "at") return !value_.has_time;
    if (const auto month_index = find_name_index(month_names, word)) {
      scanner_.take_prefix(".");
      const bool is_first = !std::exchange(value_.month, *month_index + 1);
      take_date_separator();
      return is_first;
    }
    if (const auto weekday = find_name_index(weekday_names, word)) return !std::exchange(weekday_, weekday);
    if (base::iequals(word, "am") || base::iequals(word, "pm")) {
      if (!value_.has_time || value_.hour < 0 || value_.hour > 12) return false;
      value_.hour = value_.hour % 12 + (base::iequals(word, "pm") ? 12 : 0);
      return true;
    }
    if (base::iequals(word, "bc") || base::iequals(word, "ad")) {
      value_.is_bc = base::iequals(word, "bc");
      return true;
    }
    if (word == "m" && scanner_.take_prefix("=")) {  // Go's monotonic clock reading.
      return scanner_.take_before_digit("+-") && !scanner_.take_decimal().empty();
    }
    if (scanner_.peek() == '/') {
      scanner_.rest = start;
      return set_zone_name(scanner_.take_while([](char c) { return c != ' '; }));
    }
    // After any other abbreviation, a sign could be POSIX's or ISO 8601's.
    const bool has_sign = scanner_.peek() == '+' || scanner_.peek() == '-';
    if (has_sign && !base::iequals(word, "gmt") && !base::iequals(word, "utc")) return false;
    return word.size() <= 5 && std::exchange(abbreviation_, word).empty() && (!has_sign || take_offset());
  }

  // RFC 9557: "[Europe/Paris]", "[u-ca=iso8601]".
  bool take_annotation() {
    scanner_.take_prefix("[");
    scanner_.take_prefix("!");
    const std::string_view content = scanner_.take_while([](char c) { return c != ']'; });
    if (!scanner_.take_prefix("]")) return false;
    return content.contains('=') || value_.utc_offset || !abbreviation_.empty() || set_zone_name(content);
  }

  // PostgreSQL takes an unknown name that has digits for a POSIX zone, instead of refusing it.
  bool set_zone_name(std::string_view name) {
    const auto is_allowed = [&](char c) {
      return base::is_letter(c) || c == '/' || c == '_' || c == '-' ||
             (name.starts_with("Etc/GMT") && (c == '+' || base::is_digit(c)));
    };
    return (name.contains('/') || name == "UTC") && std::ranges::all_of(name, is_allowed) &&
           std::exchange(value_.zone_name, name).empty();
  }

  // "/Date(1741075200000+0100)/": milliseconds since 1970 in UTC, and the producer's offset.
  bool take_dotnet_timestamp() {
    constexpr int64_t max_milliseconds = 253'402'300'799'999;  // The end of the year 9999.
    const bool is_negative = scanner_.take_prefix("-");
    const auto count = base::parse_number<int64_t>(scanner_.take_digits());
    if (!count || *count > max_milliseconds || (scanner_.peek() != ')' && !take_offset()) ||
        scanner_.rest != ")/")
      return false;
    value_.utc_offset = value_.utc_offset.value_or(chrono::seconds(0));
    const auto local =
        chrono::sys_days() + chrono::milliseconds(is_negative ? -*count : *count) + *value_.utc_offset;
    const auto midnight = chrono::floor<chrono::days>(local);
    const chrono::year_month_day date(midnight);
    const chrono::hh_mm_ss time(local - midnight);
    value_.year = int{date.year()};
    value_.month = static_cast<int>(unsigned{date.month()});
    value_.day = static_cast<int>(unsigned{date.day()});
    value_.has_time = true;
    value_.hour = static_cast<int>(time.hours().count());
    value_.minute = static_cast<int>(time.minutes().count());
    value_.second = static_cast<int>(time.seconds().count());
    value_.fraction = fmt::format("{:03}", time.subseconds().count());
    return true;
  }

  base::Result<> check_ranges() const {
    const auto is_within = [](int field, int max) { return field >= 0 && field <= max; };
    if (!is_within(value_.hour, 24) || !is_within(value_.minute, 59) || !is_within(value_.second, 60))
      return base::fail("has a time of day that does not exist");
    if (!value_.year || !value_.month || !value_.day) return {};
    // The calendar repeats every 400 years, weekdays included.
    const chrono::year year(2000 + (value_.is_bc ? 1 - *value_.year : *value_.year) % 400);
    const chrono::year_month_day date = year / *value_.month / *value_.day;
    if (*value_.year < 1 || !is_within(*value_.month, 12) || !is_within(*value_.day, 31) || !date.ok())
      return base::fail("has a date that does not exist");
    if (weekday_ && chrono::weekday(date) != chrono::weekday(*weekday_))
      return base::fail("has a weekday that does not match its date");
    return {};
  }

  // A numeric offset is exact, so it overrides a name.
  base::Result<> resolve_zone() {
    if (!value_.utc_offset && !abbreviation_.empty()) {
      const auto* known = std::ranges::find_if(zone_abbreviations, [&](const ZoneAbbreviation& each) {
        return base::iequals(each.name, abbreviation_);
      });
      if (known == zone_abbreviations.end())
        return base::fail(
            "has an ambiguous or unknown time-zone abbreviation; write a numeric offset such as +05:30");
      value_.utc_offset = chrono::minutes(known->offset_minutes);
    }
    if (value_.utc_offset) value_.zone_name = {};
    return {};
  }

  Scanner scanner_;
  DateTime value_;
  std::optional<int> weekday_;
  std::string_view abbreviation_;
  bool is_ambiguous_ = false;
};

}  // namespace

base::Result<DateTime> parse_datetime(std::string_view text) { return DateTimeParser(text).parse(); }

}  // namespace stockade::backend
