#include <utility>

#include "base/error.h"
#include "fuzz/targets.h"
#include "net/http_parser.h"

namespace stockade::fuzz {
namespace {

using net::HttpParser;

void check_head(const net::ParsedHead& head, HttpParser::Expect expect) {
  constexpr std::string_view breaks("\r\n\0", 3);
  base::invariant(head.target.find_first_of(breaks) == std::string_view::npos, "a target is one line");
  for (const auto& [name, value] : head.headers) {
    base::invariant(!name.empty() && name.find_first_of(" \t:\r\n") == std::string_view::npos,
                    "a name is a token");
    base::invariant(value.find_first_of(breaks) == std::string_view::npos, "a value is one line");
  }
  base::invariant(expect != HttpParser::Expect::request ||
                      !base::find_header(head.headers, "Content-Length") ||
                      !base::find_header(head.headers, "Transfer-Encoding"),
                  "a request is framed one way");
}

// The complete messages in `input`, when it arrives `step` bytes at a time.
std::vector<std::string> read_messages(std::string_view input, HttpParser::Expect expect, size_t step) {
  std::vector<std::string> messages;
  HttpParser parser;
  size_t arrived = 0;
  const auto read_more = [&] {
    const size_t before = std::exchange(arrived, std::min(arrived + step, input.size()));
    return arrived > before;
  };
  const auto consume = [&](size_t count) {
    input.remove_prefix(count);
    arrived -= count;
  };
  while (true) {
    size_t head_size = 0;
    for (size_t searched = 0; head_size == 0;) {
      const auto parsed = parser.parse_head(expect, input.substr(0, arrived), searched, 64 * base::kib);
      if (!parsed) return messages;
      head_size = *parsed;
      searched = arrived;
      if (head_size == 0 && !read_more()) return messages;
    }
    check_head(parser.head(), expect);
    std::string message(input.substr(0, head_size));
    consume(head_size);
    while (!parser.done()) {
      const auto piece = parser.parse_body(input.substr(0, arrived));
      if (!piece || (piece->consumed == 0 && !parser.done() && !read_more())) return messages;
      message += piece->body;
      consume(piece->consumed);
    }
    messages.push_back(std::move(message));
  }
}

void run_http_framing(std::string_view input) {
  const auto expect = input.starts_with("HTTP/") ? HttpParser::Expect::response : HttpParser::Expect::request;
  const auto at_once = read_messages(input, expect, input.size());
  for (const size_t step : {1, 7}) {
    base::invariant(read_messages(input, expect, step) == at_once, "how bytes arrive changes no message");
  }
}

std::vector<std::string> http_framing_seeds() {
  return {
      "GET /a?b=c HTTP/1.1\r\nHost: x\r\nAccept: */*\r\n\r\nHEAD / HTTP/1.0\r\nConnection: "
      "keep-alive\r\n\r\n",
      "PUT http://x/y HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\nhello",
      "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n3;a=\"b\"\r\nabc\r\n0\r\nSum: "
      "1\r\n\r\n",
      "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      "GET / HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: upgrade\r\nA: folded\r\n line\r\n\r\n",
      "HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nA\r\n0123456789\r\n0\r\n\r\nHTTP/1.0 200 "
      "\r\n\r\nrest",
      "HTTP/1.1 200\nA : b\n c\nTransfer-Encoding: gzip, chunked\n\n2  \nab\n0\nSum: 1\n\n\r\nHTTP/1.1 "
      "204\r\n\r\n",
  };
}

}  // namespace

const Target http_framing{"http_framing", run_http_framing, http_framing_seeds};

}  // namespace stockade::fuzz
