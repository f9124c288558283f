#include "load/http_reply.h"

#include "common/options.h"

namespace stockade::bench {
namespace {

std::optional<std::string_view> value_after(std::string_view line, std::string_view name) {
  if (!base::istarts_with(line, name)) return std::nullopt;
  return base::trim(line.substr(name.size()));
}

}  // namespace

std::optional<HttpReply> parse_http_reply(std::string_view bytes) {
  HttpReply reply{.body = bytes};
  std::optional<size_t> length;
  if (bytes.starts_with("HTTP/1.1 204")) length = 0;
  while (!reply.body.starts_with("\r\n")) {
    if (reply.body.empty()) return std::nullopt;
    const std::string_view line = base::take_until(reply.body, '\n');
    if (const auto value = value_after(line, "content-length:")) length = base::parse_number<size_t>(*value);
    if (const auto value = value_after(line, "connection:")) reply.closes = base::iequals(*value, "close");
  }
  reply.body.remove_prefix(2);
  if (!length || !bytes.starts_with("HTTP/1.1 ")) give_up("not an HTTP/1.1 reply with a length", bytes);
  if (reply.body.size() > *length) give_up("bytes follow the reply", bytes);
  if (reply.body.size() < *length) return std::nullopt;
  reply.status = base::parse_number<int>(bytes.substr(9, 3)).value_or(0);
  return reply;
}

}  // namespace stockade::bench
