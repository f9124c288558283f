#pragma once

#include "service/admin/admin.h"
#include "service/broker/broker.h"

namespace stockade::service {

// POST /api/store/backup?file=/absolute/name.db
void add_store_api(Admin& admin, Broker& broker);

}  // namespace stockade::service
