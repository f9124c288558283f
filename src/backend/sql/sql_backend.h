#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/sql/route.h"
#include "backend/sql/transaction.h"

namespace stockade::backend {

// These run on the background loop, and must not block.
struct NotifyHandlers {
  std::move_only_function<void(std::string_view channel, std::string_view payload)> on_notify;
  // True once a NOTIFY of our own has come back: from then on none is missed. False when that stops being
  // so. A subscription starts out unproven, with no call.
  std::move_only_function<void(bool proven)> on_listening;
};

// Listens until it is destroyed. No handler runs after that.
class Subscription {
 public:
  virtual ~Subscription() = default;
};

// PostgreSQL or SQLite.
class SqlBackend : public Backend {
 public:
  using Backend::Backend;

  // Does not wait for the database. It fails only for what the text of the statement shows.
  virtual base::Result<std::shared_ptr<SqlRoute>> prepare(const SqlRouteSettings& settings) = 0;

  // Starts a read-write transaction. It blocks, so call it from no loop. The transaction records its outcome
  // in `permit`, which must outlive it, and which may serve several transactions in turn.
  virtual SqlResult<std::unique_ptr<SqlTransaction>> begin(Permit& permit) = 0;

  // Listens on a connection of its own, and reconnects by itself. SQLite has no NOTIFY, and fails.
  virtual base::Result<std::unique_ptr<Subscription>> subscribe(std::vector<std::string> channels,
                                                                NotifyHandlers handlers) = 0;
};

}  // namespace stockade::backend
