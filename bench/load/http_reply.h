#pragma once

#include <optional>
#include <string_view>

namespace stockade::bench {

struct HttpReply {
  int status = 0;
  bool closes = false;
  std::string_view body;
};

// Nothing until all of it has come. It must have a Content-Length.
std::optional<HttpReply> parse_http_reply(std::string_view bytes);

}  // namespace stockade::bench
