#pragma once

#include <string>
#include <vector>

#include "net/http_client.h"
#include "service/gateway/client.h"
#include "service/gateway/settings.h"

namespace stockade::gateway {

// A client's request as the origin gets it: without what was for this hop, and with who asked and how.
// `head` is its request, perhaps normalized. With `whole`, its conditions and Range are left out too, so that
// the response can serve others.
net::OutgoingRequest forwarded_request(const Client& client, const base::RequestHead& head,
                                       const RouteSettings& route, bool whole);

// The headers of a response that are meant for the client. The views are those of the argument.
std::vector<base::Header> end_to_end_headers(base::Headers response);

std::string header_lines(base::Headers headers);

// Whether a Connection header names any that is not always about the connection.
bool names_other_headers(std::string_view connection);

bool is_event_stream(base::Headers response);
bool asks_for_websocket(const net::Request& request);

// Whether only a trusted proxy may set this header, because an origin believes what it says of the request.
bool is_forwarding_header(std::string_view name);

}  // namespace stockade::gateway
