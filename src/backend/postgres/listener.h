#pragma once

#include "backend/postgres/pool.h"
#include "backend/sql/sql_backend.h"

namespace stockade::backend::postgres {

struct ListenerSettings {
  std::string backend_name;
  ConnectSettings connect;
  std::vector<std::string> channels;
};

// Listens on a connection of its own. LISTEN succeeds through a pooler in transaction mode, and then delivers
// nothing, so it is trusted only once a NOTIFY sent through `pool` has come back.
std::unique_ptr<Subscription> listen(ListenerSettings settings, std::shared_ptr<Pool> pool, Budget& budget,
                                     NotifyHandlers handlers);

}  // namespace stockade::backend::postgres
