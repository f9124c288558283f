#pragma once

#include <vector>

#include "backend/backend.h"
#include "service/broker/settings.h"
#include "service/drain/settings.h"

namespace stockade::app {

class Section;

// Each [[drains]]. Our own queues among their sources are declared in `broker`, with dead-letter queues.
std::vector<drain::DrainSettings> read_drains(const Section& root,
                                              const std::vector<backend::BackendSettings>& backends,
                                              service::BrokerSettings& broker);

}  // namespace stockade::app
