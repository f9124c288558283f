#pragma once

#include <memory>
#include <string>

#include "service/admin/drain_api.h"
#include "service/broker/broker.h"

namespace stockade::service {

struct MessageRemoval {
  std::string queue;
  bool is_remote = false;
  bool dead_letter = false;  // Or else delete.
};

// Takes the message named by the call's `id` off its queue, and responds. On the admin's loop.
void remove_message(Broker& broker, std::weak_ptr<DrainApi> drains, AdminCall call, MessageRemoval removal);

}  // namespace stockade::service
