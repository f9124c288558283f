#pragma once

#include <vector>

#include "app/commands/signals.h"
#include "app/demo/front.h"
#include "app/storm/storm.h"

namespace stockade::app {

struct Herd {
  std::string_view id;
  std::string_view title;
  std::string story;
  StormPlan plan;
  base::Duration outage{};  // From the herd's start.

  bool writes() const { return plan.request.method == "POST"; }
};

// What one herd did to one front.
struct Trial {
  struct Sample {
    base::Duration at;
    size_t running;
  };

  StormResult clients;
  BackendLoad load;
  std::vector<Sample> samples;
  uint64_t rows_stored = 0;
  base::Duration elapsed{};  // Until every client is done and every accepted write is stored.
  bool interrupted = false;
};

base::Result<std::shared_ptr<net::Destination>> destination_at(const std::string& url);

base::Result<Trial> run_trial(const Herd& herd, Shop& shop, const Front& front, const Signals& interruptions);

}  // namespace stockade::app
