#pragma once

#include <optional>
#include <string_view>

#include "base/http.h"
#include "base/time.h"

namespace stockade::wire {

// A response's directives, as a shared cache reads them (RFC 9111 section 5.2.2, RFC 5861).
struct CacheControl {
  std::optional<base::Duration> max_age;
  std::optional<base::Duration> s_maxage;
  std::optional<base::Duration> stale_while_revalidate;
  std::optional<base::Duration> stale_if_error;
  // `private` and `no-cache` count in full even when they name only some fields.
  bool is_private = false;
  bool no_cache = false;
  bool no_store = false;
  bool is_public = false;
  bool must_revalidate = false;  // Or proxy-revalidate.
  bool must_understand = false;
};

// From all lines called `name`. Of a repeated number, the least counts.
CacheControl parse_cache_control(base::Headers headers, std::string_view name);

// Digits only. More than 2^31 seconds reads as 2^31, as RFC 9111 section 1.2.2 says.
std::optional<base::Duration> parse_delta_seconds(std::string_view text);

// Returns the first member of a comma-separated list, in which a quoted string may hold commas.
std::string_view take_list_member(std::string_view& rest);

}  // namespace stockade::wire
