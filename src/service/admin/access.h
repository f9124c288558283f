#pragma once

#include <string_view>

#include "base/http.h"

namespace stockade::service {

enum class AdminAccess {
  granted,
  needs_token,
  foreign_host,    // What a page that has rebound its own name to 127.0.0.1 sends.
  foreign_origin,  // Sent by another site's page.
};

// With a token, a request must bear it. Without one the port is on loopback, where the danger is the
// operator's own browser, driven by some other page.
AdminAccess judge_admin_access(const base::RequestHead& request, std::string_view token);

}  // namespace stockade::service
