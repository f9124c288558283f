#pragma once

#include "base/metrics.h"

namespace stockade::service {

// Adds one group of kind "process".
void report_process(base::Report& report);

base::Duration process_cpu_time();

}  // namespace stockade::service
