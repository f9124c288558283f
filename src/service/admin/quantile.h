#pragma once

#include "base/metrics.h"

namespace stockade::service {

uint64_t count_of(const base::Histogram::Snapshot& latencies);

// In seconds, interpolated within a bucket as Prometheus does it. NaN if there are no samples.
double quantile_of(const base::Histogram::Snapshot& latencies, double fraction);

}  // namespace stockade::service
