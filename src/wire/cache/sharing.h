#pragma once

#include <optional>

#include "base/http.h"
#include "base/time.h"
#include "wire/cache/variance.h"

namespace stockade::wire {

// What a route adds to the origin's word.
struct SharingRules {
  std::optional<base::Duration> ttl;
  bool heuristic_freshness = false;
  base::Duration stale_while_revalidate{};
  base::Duration stale_if_error{};
  std::vector<std::string> ignore_headers;
};

// The terms on which a response may be shared.
struct Sharing {
  Variance variance;
  base::Duration age{};  // On arrival.
  base::Duration lifetime{};
  base::Duration stale_while_revalidate{};
  base::Duration stale_if_error{};
  // Whether those who joined its fetch may have it as it is. If not, it is of use only once revalidated.
  bool joinable = false;
};

struct Fetched {
  base::Headers request;
  int status = 0;
  base::Headers response;
  base::WallTime received_at;
  base::Duration delay{};  // From sending the request.
};

// RFC 9111 for a shared cache, and stricter wherever a response might be one user's own; docs/http.md has the
// rules. For GET and HEAD. Nothing if the response is for the client that asked and for nobody else.
std::optional<Sharing> judge_sharing(const Fetched& fetched, const SharingRules& rules);

}  // namespace stockade::wire
