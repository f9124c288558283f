#pragma once

#include "service/broker/broker.h"

namespace stockade::service {

// A broker whose queues are in PostgreSQL, and may be shared with other nodes.
base::Result<std::unique_ptr<Broker>> open_cluster_broker(const BrokerSettings& settings);

}  // namespace stockade::service
