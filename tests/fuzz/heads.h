#pragma once

#include <optional>
#include <string_view>

#include "net/http_parser.h"

namespace stockade::fuzz {

// Takes a head from the front of `input`, so that a target sees only headers that the server would let
// through. Its views are of `input`, or of `parser` if the head had to be normalized.
inline std::optional<net::ParsedHead> take_head(net::HttpParser& parser, std::string_view& input,
                                                net::HttpParser::Expect expect) {
  const auto size = parser.parse_head(expect, input, 0, 64 * base::kib);
  if (!size || *size == 0) return std::nullopt;
  input.remove_prefix(*size);
  return parser.head();
}

inline base::RequestHead as_request(const net::ParsedHead& head) {
  return {head.method, head.target, head.headers};
}

}  // namespace stockade::fuzz
