#pragma once

#include "service/admin/admin.h"
#include "service/gateway/gateway.h"

namespace stockade::service {

// POST /api/cache/purge?key=&prefix=&route=&tag=, each any number of times, and GET /api/leaders.
void add_gateway_api(Admin& admin, gateway::Gateway& gateway);

}  // namespace stockade::service
