#pragma once

#include <cstdint>

#include "net/http_client.h"

namespace stockade::app {

// Makes `request` look like the navigation of visitor number `visitor_index`: one of several browsers and
// languages, with analytics cookies of its own and, for every second visitor, campaign parameters. A header
// that `request` already has is kept, and its cookies are kept beside the new ones.
void imitate_browser(uint64_t visitor_index, net::OutgoingRequest& request);

}  // namespace stockade::app
