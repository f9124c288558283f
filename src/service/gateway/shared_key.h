#pragma once

#include <string>
#include <string_view>

#include "service/gateway/settings.h"

namespace stockade::gateway {

// A digest of all that shapes a route's responses, so that nodes whose files differ share nothing through it.
// It stands in for the route's id, which means nothing to another process.
std::string route_fingerprint(const RouteSettings& route);

// An HTTP route's key, after its id. If the client named this very node as the host, the result is the same
// as on a node that was named by its own address.
std::string without_own_address(std::string_view key, const net::Address& listener);

}  // namespace stockade::gateway
