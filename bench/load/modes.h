#pragma once

#include "base/json_writer.h"
#include "common/options.h"

// bench/loads.py describes the options and the reports.
namespace stockade::bench {

void run_http_load(const Options& options, base::JsonWriter& report);
void run_herd(const Options& options, base::JsonWriter& report);
void run_queue_load(const Options& options, base::JsonWriter& report);

}  // namespace stockade::bench
