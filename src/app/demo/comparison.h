#pragma once

#include <string>

#include "app/demo/trial.h"
#include "base/json_writer.h"

namespace stockade::app {

struct Comparison {
  Trial unprotected;
  Trial stockade;
};

// A table and a chart, for a terminal of 80 columns.
std::string comparison_text(const Herd& herd, const Comparison& comparison);

void write_comparison(base::JsonWriter& json, const Comparison& comparison);

}  // namespace stockade::app
