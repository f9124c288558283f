#include "service/gateway/forwarding.h"

#include "base/name_set.h"
#include "wire/cache/conditional.h"

namespace stockade::gateway {
namespace {

// Tells which headers of one message are about its connection (RFC 9110 section 7.6.1) or its framing.
class HopFilter {
 public:
  explicit HopFilter(base::Headers headers) {
    for (const auto& [name, value] : headers) {
      if (!base::iequals(name, "connection") || !names_other_headers(value)) continue;
      for (std::string_view rest = value; !rest.empty();)
        listed_.push_back(base::to_lower(base::trim(base::take_until(rest, ','))));
    }
    std::ranges::sort(listed_);
  }

  bool is_for_this_hop(std::string_view name) const {
    static constexpr base::NameSet always{"connection",
                                          "keep-alive",
                                          "proxy-connection",
                                          "te",
                                          "trailer",
                                          "transfer-encoding",
                                          "upgrade",
                                          "http2-settings",
                                          "content-length",
                                          "proxy-authenticate",
                                          "proxy-authentication-info",
                                          "proxy-authorization"};
    return always.contains(name) ||
           (!listed_.empty() && std::ranges::binary_search(listed_, base::to_lower(name)));
  }

 private:
  std::vector<std::string> listed_;  // By Connection: in lower case, and sorted.
};

void append_forwarding_headers(const Client& client, std::string& lines) {
  const net::Request& request = client.request();
  const auto given = [&](std::string_view name) { return client.via_proxy && request.header(name); };
  const std::string peer = request.peer.text();
  const auto earlier_hops =
      client.via_proxy ? base::joined_header(request.headers, "x-forwarded-for") : std::nullopt;
  base::append_header(lines, "X-Forwarded-For", earlier_hops ? *earlier_hops + ", " + peer : peer);
  if (!given("x-forwarded-proto"))
    base::append_header(lines, "X-Forwarded-Proto", request.secure ? "https" : "http");
  if (const auto host = request.header("host"); host && !given("x-forwarded-host"))
    base::append_header(lines, "X-Forwarded-Host", *host);
  lines += request.http11 ? "Via: 1.1 stockade\r\n" : "Via: 1.0 stockade\r\n";
}

}  // namespace

bool is_forwarding_header(std::string_view name) {
  if (name.empty() || (base::to_lower(name[0]) != 'x' && base::to_lower(name[0]) != 'f')) return false;
  // CGI and its heirs read an underscore as a hyphen.
  std::string spelled = base::to_lower(name);
  std::ranges::replace(spelled, '_', '-');
  return spelled.starts_with("x-forwarded-") || spelled == "forwarded" || spelled == "x-real-ip" ||
         spelled == "x-original-url" || spelled == "x-rewrite-url";
}

bool names_other_headers(std::string_view connection) {
  static constexpr base::NameSet plain{"keep-alive", "close", "te", "upgrade", "http2-settings"};
  while (!connection.empty()) {
    if (!plain.contains(base::trim(base::take_until(connection, ',')))) return true;
  }
  return false;
}

bool is_event_stream(base::Headers response) {
  return base::istarts_with(base::find_header(response, "content-type").value_or(""), "text/event-stream");
}

bool asks_for_websocket(const net::Request& request) {
  return request.method == "GET" && base::header_has_token(request.headers, "upgrade", "websocket");
}

net::OutgoingRequest forwarded_request(const Client& client, const base::RequestHead& head,
                                       const RouteSettings& route, bool whole) {
  const net::Request& request = client.request();
  net::OutgoingRequest outgoing{.method = std::string(request.method), .target = std::string(head.target)};
  outgoing.headers.reserve(1024);
  const HopFilter hop(request.headers);
  for (const auto& [name, value] : head.headers) {
    if (base::iequals(name, "host")) {
      if (std::get<HttpAction>(route.action).preserve_host) outgoing.host = value;
      continue;
    }
    const bool dropped =
        hop.is_for_this_hop(name) || base::iequals(name, "expect") ||
        (whole && wire::is_selecting_header(name)) ||
        (client.via_proxy ? base::iequals(name, "x-forwarded-for") : is_forwarding_header(name)) ||
        (!client.key_name.empty() && base::iequals(name, "authorization"));
    if (!dropped) base::append_header(outgoing.headers, name, value);
  }
  append_forwarding_headers(client, outgoing.headers);
  if (asks_for_websocket(request)) outgoing.headers += "Connection: Upgrade\r\nUpgrade: websocket\r\n";
  outgoing.spooled_body = request.spooled_body;
  if (!request.spooled_body) outgoing.body = request.body;
  return outgoing;
}

std::vector<base::Header> end_to_end_headers(base::Headers response) {
  const HopFilter hop(response);
  std::vector<base::Header> kept;
  kept.reserve(response.size() + 1);
  for (const base::Header& header : response) {
    if (!hop.is_for_this_hop(header.name)) kept.push_back(header);
  }
  return kept;
}

std::string header_lines(base::Headers headers) {
  std::string lines;
  lines.reserve(512);
  for (const auto& [name, value] : headers) {
    if (!base::iequals(name, "surrogate-key")) base::append_header(lines, name, value);
  }
  return lines;
}

}  // namespace stockade::gateway
