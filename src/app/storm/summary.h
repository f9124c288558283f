#pragma once

#include <string>

#include "app/storm/storm.h"

namespace stockade::app {

// One line.
std::string storm_progress(const StormResult& result);
// Counts, percentiles and a histogram, for a terminal.
std::string storm_summary(const StormResult& result);
std::string storm_json(const StormResult& result);

}  // namespace stockade::app
