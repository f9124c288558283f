#pragma once

#include <span>
#include <vector>

#include "service/drain/sink.h"
#include "service/gateway/path_pattern.h"

namespace stockade::drain {

// The stored responses that writing `batch` may have made stale, each once. A {name} in a pattern takes its
// value from the message's key of that name.
std::vector<gateway::Purge> stale_responses(std::span<const gateway::PathPattern> patterns,
                                            const Batch& batch, const BatchResult& outcome);

}  // namespace stockade::drain
