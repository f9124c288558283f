#pragma once

#include <span>

#include "backend/backend.h"
#include "service/broker/settings.h"
#include "service/gateway/settings.h"

namespace stockade::app {

class Section;

// [gateway], [admission], [[routes]] and [log] access.
gateway::GatewaySettings read_gateway(const Section& root, std::span<const backend::BackendSettings> backends,
                                      const service::BrokerSettings& broker);

std::optional<gateway::AdmissionSettings> read_admission(const Section& section);

// `invalidates`, of a route or a drain.
std::vector<gateway::PathPattern> read_invalidates(const Section& section);

}  // namespace stockade::app
