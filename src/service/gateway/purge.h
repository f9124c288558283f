#pragma once

#include <string>

namespace stockade::gateway {

// Names stored responses that must not be served again, and with them the fetches in progress.
struct Purge {
  enum class Kind : char {
    path,    // "/users/7" in all its variants, whatever the query; or just "/search?q=a".
    prefix,  // Every path that starts so.
    route,   // All that a route has stored, by its `path` as configured.
    tag,     // Responses that named this Surrogate-Key.
  };

  Kind kind = Kind::path;
  std::string value;  // Paths are percent-encoded, as in a request.

  bool operator==(const Purge&) const = default;
  auto operator<=>(const Purge&) const = default;
};

}  // namespace stockade::gateway
