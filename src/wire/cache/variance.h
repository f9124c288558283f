#pragma once

#include <string>
#include <vector>

#include "base/http.h"

namespace stockade::wire {

// Which request headers a response depends on. Two requests may share it if their selectors are equal.
struct Variance {
  std::vector<std::string> vary;  // Lower case.
  bool credentials = false;       // Those for which is_credential_header() holds.
  bool all_headers = false;       // All but the harmless and the `ignored`.
  std::vector<std::string> ignored;

  // Empty for a request that has none of the headers that matter.
  void append_selector(base::Headers request, std::string& out) const;
  std::string selector(base::Headers request) const;

  bool depends_on_credentials() const;

  bool operator==(const Variance&) const = default;
};

// Authorization, Cookie, and any other header whose name suggests a credential or an identity.
bool is_credential_header(std::string_view name);
bool has_credentials(base::Headers request);

}  // namespace stockade::wire
