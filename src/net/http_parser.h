#pragma once

#include <cstdint>
#include <expected>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/http.h"

namespace stockade::net {

// A start line and its headers, as views of the parsed bytes.
struct ParsedHead {
  std::string_view bytes;
  std::string_view method;
  std::string_view target;
  int status = 0;
  std::vector<base::Header> headers;
  std::optional<uint64_t> content_length;
  bool http11 = true;
  bool keep_alive = true;
  bool expects = false;        // There is an Expect header.
  bool is_compressed = false;  // A response's body has the gzip or deflate transfer coding.
};

struct ParseError {
  int status;  // What a client that sent this is told.
  std::string_view reason;
};

// One HTTP/1 message at a time, over Beast's parser. It refuses a request that two parsers could read
// differently: folded headers, bare line feeds, and framing other than one length or plain chunks. A response
// is normalized instead (response_syntax.h). Trailers are dropped.
class HttpParser {
 public:
  enum class Expect { request, response, response_to_head };

  static constexpr size_t max_chunk_line = 16 * base::kib;

  struct Piece {
    size_t consumed = 0;  // 0 when more input is needed.
    std::string_view body;
  };

  HttpParser();
  ~HttpParser();

  // Starts a message at the front of `input`, and returns its head's size, or 0 when more input is needed.
  // `searched` is the size that `input` had when that was last so, which keeps a trickled head linear.
  std::expected<size_t, ParseError> parse_head(Expect expect, std::string_view input, size_t searched,
                                               size_t max_bytes);
  ParsedHead& head() { return head_; }

  std::expected<Piece, ParseError> parse_body(std::string_view input);

  bool done() const;
  // Whether only the connection's end can end this body.
  bool ends_at_close() const;

 private:
  struct Engines;

  std::expected<size_t, ParseError> parse_strict_head(Expect expect, std::string_view input);
  std::expected<size_t, ParseError> parse_request_head(std::string_view input, size_t searched);
  std::expected<size_t, ParseError> parse_response_head(Expect expect, std::string_view input,
                                                        size_t searched);
  std::optional<ParseError> check_request();

  ParsedHead head_;
  std::unique_ptr<Engines> engines_;
};

std::string_view reason_phrase(int status);

}  // namespace stockade::net
