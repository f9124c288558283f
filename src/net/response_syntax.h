#pragma once

// The HTTP/1 syntax that origins send and browsers accept, beyond the strict grammar. A response is always
// serialized again, so no client parses these bytes. Requests never come here.

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

#include "net/http_parser.h"

namespace stockade::net {

// The size of the head at the front of `input`, or 0 if it is incomplete. Its end is not in the first
// `searched` bytes.
std::expected<size_t, ParseError> find_response_head(std::string_view input, size_t searched);

struct NormalizedHead {
  std::string bytes;           // Its only possible Transfer-Encoding is "chunked".
  bool is_compressed = false;  // The gzip or deflate transfer coding was removed from `bytes`.
};

// Rewrites line endings, the status line, whitespace before colons, folded lines and Transfer-Encoding.
// Any other fault stays in the result, for the strict parser to refuse.
std::expected<NormalizedHead, ParseError> normalize_response_head(std::string_view head);

// A chunked body whose lines may end in a bare LF and may have whitespace around the chunk size.
class ChunkDecoder {
 public:
  std::expected<HttpParser::Piece, ParseError> parse(std::string_view input);
  bool is_done() const { return state_ == State::done; }

 private:
  enum class State { size_line, data, data_end, trailers, done };

  bool parse_line(std::string_view line);

  State state_ = State::size_line;
  uint64_t remaining_bytes_ = 0;  // Of the chunk, or of the limit on trailers.
};

}  // namespace stockade::net
