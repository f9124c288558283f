#pragma once

#include <string_view>

#include "app/commands/signals.h"
#include "app/demo/shop.h"

namespace stockade::app {

// Runs Stockade in front of the shop and sends it one herd after another, until a signal or for `duration`.
base::Result<> watch_herds(Shop& shop, std::string_view admin, size_t clients, base::Duration duration,
                           const Signals& interruptions);

}  // namespace stockade::app
