#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade::valkey {

// Where a Valkey or Redis server is, and how to sign in.
struct Endpoint {
  std::string host;
  uint16_t port = 6379;
  std::string user;
  std::string password;
  unsigned database = 0;
  bool tls = false;  // Checked against the system's roots.

  // "redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE]", or "valkey://"; "rediss://" or "valkeys://" for TLS.
  // Errors do not repeat the URL.
  static base::Result<Endpoint> parse(std::string_view url);

  bool operator==(const Endpoint&) const = default;
};

}  // namespace stockade::valkey
