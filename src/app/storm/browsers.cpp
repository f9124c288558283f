#include "app/storm/browsers.h"

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/http.h"

namespace stockade::app {
namespace {

struct BrowserProfile {
  std::string_view user_agent;
  std::string_view accept;
  std::string_view accept_encoding;
};

constexpr std::array browser_profiles{
    BrowserProfile{"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) "
                   "Chrome/131.0.0.0 Safari/537.36",
                   "text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8",
                   "gzip, deflate, br, zstd"},
    BrowserProfile{
        "Mozilla/5.0 (iPhone; CPU iPhone OS 17_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) "
        "Version/17.6 Mobile/15E148 Safari/604.1",
        "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "gzip, deflate, br"},
    BrowserProfile{"Mozilla/5.0 (X11; Linux x86_64; rv:115.0) Gecko/20100101 Firefox/115.0",
                   "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "gzip, deflate"}};

// The counts of profiles, languages and campaigns have no common factor, so every combination occurs.
constexpr auto browser_languages = std::to_array<std::string_view>(
    {"en-US,en;q=0.9", "en-US,en;q=0.5", "en-US,en;q=0.9", "en-GB,en;q=0.9", "de-DE,de;q=0.9,en;q=0.8"});

}  // namespace

void imitate_browser(uint64_t visitor_index, net::OutgoingRequest& request) {
  const BrowserProfile& profile = browser_profiles[visitor_index % browser_profiles.size()];
  std::vector<base::Header> headers{
      {"User-Agent", profile.user_agent},
      {"Accept", profile.accept},
      {"Accept-Encoding", profile.accept_encoding},
      {"Accept-Language", browser_languages[visitor_index % browser_languages.size()]},
      {"Sec-Fetch-Site", "cross-site"},
      {"Sec-Fetch-Mode", "navigate"},
      {"Sec-Fetch-Dest", "document"}};
  std::string cookies = fmt::format("_ga=GA1.1.{0}.1700000000; _fbp=fb.1.1700000000000.{0}", visitor_index);
  std::string lines;
  for (std::string_view rest = request.headers; !rest.empty();) {
    std::string_view value = base::take_until(rest, '\n');
    const std::string_view name = base::take_until(value, ':');
    if (base::iequals(name, "cookie")) {
      base::append(cookies, "; ", base::trim(value));
    } else {
      std::erase_if(headers, [&](const base::Header& header) { return base::iequals(header.name, name); });
      base::append_header(lines, name, base::trim(value));
    }
  }
  for (const auto& [name, value] : headers) base::append_header(lines, name, value);
  base::append_header(lines, "Cookie", cookies);
  request.headers = std::move(lines);
  if (visitor_index % 2 == 1) {
    request.target += fmt::format("{}utm_source=stockade-storm&fbclid={}",
                                  request.target.contains('?') ? '&' : '?', visitor_index);
  }
}

}  // namespace stockade::app
