#pragma once

#include "policy/request_class.h"
#include "service/gateway/client.h"

namespace stockade::gateway {

// For a route whose requests are all one kind of work. `client` must still be unanswered.
policy::RequestClass classify_client(const Client& client);

// The same with the path's shape, for a route to an HTTP origin.
policy::RequestClass classify_request(const Client& client);

}  // namespace stockade::gateway
