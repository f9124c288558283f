#include "wire/cache/sharing.h"

#include <array>

#include "base/http_date.h"
#include "wire/cache/cache_control.h"

namespace stockade::wire {
namespace {

constexpr base::Duration longest_lifetime = std::chrono::seconds(int64_t{1} << 31);
constexpr base::Duration longest_heuristic_lifetime = 24h;

// RFC 9110 section 15.1, less 206: ranges are cut from whole responses.
bool is_cacheable_by_default(int status) {
  constexpr std::array statuses{200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501};
  return std::ranges::contains(statuses, status);
}

// These answer the particulars of one request, which no key records.
bool is_particular(int status) {
  constexpr std::array statuses{206, 304, 407, 412, 416, 428, 429, 431, 511};
  return std::ranges::contains(statuses, status);
}

std::optional<base::WallTime> date_header(base::Headers headers, std::string_view name) {
  const auto text = base::joined_header(headers, name);
  return text ? base::parse_http_date(*text) : std::nullopt;
}

// Dates reach the year 9999, and a Duration only 292 years.
base::Duration time_between(base::WallTime earlier, base::WallTime later) {
  return std::clamp(later - earlier, 0ms, std::chrono::floor<std::chrono::milliseconds>(longest_lifetime));
}

// RFC 9111 section 4.2.3. Date has whole seconds, so less than one of apparent age is rounding.
base::Duration age_on_arrival(const Fetched& fetched, base::WallTime date) {
  std::string_view ages = base::find_header(fetched.response, "age").value_or("");
  const auto stated = parse_delta_seconds(take_list_member(ages));
  const base::Duration apparent = time_between(date + 1s, fetched.received_at);
  return std::max(apparent, stated ? *stated + fetched.delay : 0s);
}

// Both headers can forbid sharing. CDN-Cache-Control, which is meant for us, decides the rest (RFC 9213).
CacheControl read_directives(base::Headers response, bool& targeted) {
  CacheControl general = parse_cache_control(response, "cache-control");
  if (!base::find_header(response, "cache-control"))
    general.no_cache = base::header_has_token(response, "pragma", "no-cache");
  CacheControl ours = parse_cache_control(response, "cdn-cache-control");
  targeted = ours.max_age || ours.s_maxage || ours.is_private || ours.no_store || ours.no_cache;
  if (!targeted) return general;
  ours.is_private |= general.is_private;
  ours.no_store |= general.no_store;
  ours.no_cache |= general.no_cache;
  ours.is_public |= general.is_public;
  return ours;
}

std::optional<base::Duration> stated_lifetime(const CacheControl& control, bool targeted,
                                              base::Headers response, base::WallTime date) {
  if (control.no_cache) return 0s;
  if (control.s_maxage) return control.s_maxage;
  if (control.max_age) return control.max_age;
  if (targeted || !base::find_header(response, "expires")) return std::nullopt;
  return time_between(date, date_header(response, "expires").value_or(date));
}

// Returns false for "Vary: *".
bool read_vary(base::Headers response, std::vector<std::string>& names) {
  const std::string list = base::to_lower(base::joined_header(response, "vary").value_or(""));
  for (std::string_view rest = list; !rest.empty();) {
    const std::string_view name = take_list_member(rest);
    // We write these ourselves, so a client's own say nothing about what the origin saw.
    if (name == "*" || name == "x-forwarded-for" || name == "x-real-ip" || name == "forwarded") return false;
    if (!name.empty()) names.emplace_back(name);
  }
  // Some origins compress by Accept-Encoding and do not say so.
  if (base::find_header(response, "content-encoding") && !std::ranges::contains(names, "accept-encoding"))
    names.emplace_back("accept-encoding");
  std::ranges::sort(names);
  return true;
}

}  // namespace

std::optional<Sharing> judge_sharing(const Fetched& fetched, const SharingRules& rules) {
  const base::Headers response = fetched.response;
  bool targeted = false;
  const CacheControl control = read_directives(response, targeted);
  if (control.is_private || control.no_store || is_particular(fetched.status) ||
      base::find_header(response, "set-cookie")) {
    return std::nullopt;
  }
  const bool silent =
      !control.max_age && !control.s_maxage && !control.no_cache && !base::find_header(response, "expires");
  const bool by_default = is_cacheable_by_default(fetched.status);
  const bool has_validator =
      base::find_header(response, "etag") || base::find_header(response, "last-modified");
  const bool by_ttl = silent && by_default && rules.ttl;
  const bool by_heuristic =
      silent && !by_ttl && rules.heuristic_freshness && (by_default || control.is_public);
  if ((silent && !by_ttl && !by_heuristic) || (control.must_understand && !by_default)) return std::nullopt;

  Sharing sharing;
  Variance& variance = sharing.variance;
  if (!read_vary(response, variance.vary)) return std::nullopt;
  variance.credentials = !control.is_public && !control.s_maxage;
  // RFC 9111 section 3.5.
  if (variance.credentials && !control.must_revalidate && !by_ttl &&
      base::find_header(fetched.request, "authorization")) {
    return std::nullopt;
  }

  const base::WallTime date = date_header(response, "date").value_or(fetched.received_at);
  if (by_ttl) {
    variance.all_headers = true;
    variance.ignored = rules.ignore_headers;
    sharing.lifetime = *rules.ttl;
  } else {
    sharing.age = age_on_arrival(fetched, date);
    const base::Duration unchanged_for =
        time_between(date_header(response, "last-modified").value_or(date), date);
    sharing.lifetime = stated_lifetime(control, targeted, response, date)
                           .value_or(std::min(unchanged_for / 10, longest_heuristic_lifetime));
  }

  // RFC 9111 section 4.2.4. The origin's own stale-* directives stand, unless it says no-cache or
  // must-revalidate.
  if (!control.no_cache && !control.must_revalidate) {
    const bool route_may = !control.s_maxage && (by_ttl || sharing.lifetime > 0s);
    sharing.stale_while_revalidate =
        control.stale_while_revalidate.value_or(route_may ? rules.stale_while_revalidate : 0s);
    sharing.stale_if_error = control.stale_if_error.value_or(route_may ? rules.stale_if_error : 0s);
  }
  sharing.joinable = by_ttl || sharing.age < sharing.lifetime + sharing.stale_while_revalidate;
  if (!sharing.joinable && (!by_default || (!has_validator && sharing.stale_if_error == 0s)))
    return std::nullopt;
  return sharing;
}

}  // namespace stockade::wire
