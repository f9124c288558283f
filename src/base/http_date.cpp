#include "base/http_date.h"

#include <array>
#include <ctime>

#include "base/text.h"

namespace stockade::base {
namespace {

// strptime takes missing digits and extra spaces; RFC 9111 wants such a date treated as invalid.
bool has_shape(std::string_view text, std::string_view shape) {
  return std::ranges::equal(text, shape, [](char c, char wanted) {
    return wanted == '?' || (wanted == '0' ? is_digit(c) : to_lower(c) == wanted);
  });
}

}  // namespace

std::string format_http_date(WallTime time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm parts{};
  std::array<char, 40> text;
  return {text.data(), strftime(text.data(), text.size(), "%a, %d %b %Y %T GMT", gmtime_r(&seconds, &parts))};
}

std::optional<WallTime> parse_http_date(std::string_view text) {
  const std::string after_weekday(text.substr(std::min(text.find(' '), text.size())));
  const char* format = nullptr;
  if (has_shape(text, "???, 00 ??? 0000 00:00:00 gmt")) format = " %d %b %Y %T";
  if (has_shape(after_weekday,
                " 00-???"
                "-00 00:00:00 gmt"))
    format = " %d-%b-%y %T";
  if (has_shape(text, "??? ??? ?0 00:00:00 0000")) format = " %b %e %T %Y";
  std::tm parts{};
  if (format == nullptr || strptime(after_weekday.c_str(), format, &parts) == nullptr) return std::nullopt;
  return WallTime(std::chrono::seconds(timegm(&parts)));
}

}  // namespace stockade::base
