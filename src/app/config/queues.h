#pragma once

#include "app/config/section.h"
#include "service/broker/settings.h"

namespace stockade::app {

// [store] and each [queues.NAME].
service::BrokerSettings read_queues(const Section& root);

}  // namespace stockade::app
