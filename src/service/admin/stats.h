#pragma once

#include <string>

#include "base/metrics.h"

namespace stockade::service {

// The gateway's metrics at the top level, a lone group under its kind ("process"), and named groups under
// their kind's plural and their name ("backends", "db").
std::string stats_json(const base::Report& report);

// {"status": "ok" or "degraded"}, and if `with_causes`, "problems": [{"kind", "name", "problem"}].
std::string health_json(const base::Report& report, bool with_causes);

}  // namespace stockade::service
