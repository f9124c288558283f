#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace stockade::base {

struct Url {
  std::string scheme;  // Lower case.
  std::string user;
  std::string password;
  std::string host;       // An IPv6 address has no brackets.
  uint16_t port = 0;      // 80 or 443 when an HTTP URL names none.
  std::string authority;  // Host and port as written, for a Host header.
  std::string path;       // Still encoded; may be empty.
  std::string query;      // Still encoded.

  bool operator==(const Url&) const = default;
};

// Errors do not repeat the URL, which may hold a password.
Result<Url> parse_url(std::string_view text);

enum class Plus { is_plus, is_space };

// Nothing if an escape is malformed.
std::optional<std::string> percent_decode(std::string_view text, Plus plus = Plus::is_plus);

// Escapes all but RFC 3986's unreserved characters.
std::string percent_encode(std::string_view text);

}  // namespace stockade::base
