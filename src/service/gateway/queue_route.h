#pragma once

#include "service/gateway/route.h"

namespace stockade::gateway {

// Makes the request's body a message, and answers 202 once that is on disk.
class QueueRoute final : public Route {
 public:
  using Route::Route;

  void handle(Client client) override;
};

}  // namespace stockade::gateway
