#pragma once

#include <memory>
#include <string>

#include "service/broker/broker.h"
#include "service/drain/source.h"

namespace stockade::drain {

// One of our own queues. It leases nothing until `take`.
std::unique_ptr<Source> make_local_source(net::Loop& loop, service::Broker& broker, std::string queue);

}  // namespace stockade::drain
