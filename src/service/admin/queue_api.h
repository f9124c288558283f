#pragma once

#include <memory>

#include "service/admin/admin.h"
#include "service/broker/broker.h"

namespace stockade::service {

class DrainApi;

// The endpoints under /api/queues, which `stockade queue` and the dashboard use. docs/drains.md lists them.
void add_queue_api(Admin& admin, Broker& broker, const std::weak_ptr<DrainApi>& drains);

}  // namespace stockade::service
