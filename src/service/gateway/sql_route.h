#pragma once

#include <atomic>

#include "backend/sql/sql_backend.h"
#include "service/gateway/cached_route.h"

namespace stockade::gateway {

// A statement with bound parameters. A read is keyed by its values; a write purges what it may have changed.
class SqlRoute final : public CachedRoute {
 public:
  using CachedRoute::CachedRoute;

  static base::Result<std::shared_ptr<Route>> make(std::shared_ptr<Core> core, const RouteSettings& settings,
                                                   std::shared_ptr<backend::Backend> backend);

  void handle(Client client) override;
  std::optional<std::string> canonical_path(std::string_view path) const override;
  bool knows_spellings() const override;

  // Counts the subscriptions that are proven to hear its channels; across a reload there may be two. While
  // there is none, the route stores nothing.
  void count_listener(int change);

  const SqlAction& action() const { return std::get<SqlAction>(settings.action); }

 private:
  using Values = std::vector<backend::SqlValue>;

  bool may_collapse() const override;
  bool allows_staleness() const override;
  bool may_store() const { return listeners_ > 0 || action().invalidated_by.empty(); }

  bool is_canonical(std::string_view path, const Values& values) const;
  void handle_read(Client&& client, Values values);
  void query(Departure&& departure, Values values);
  void land_reply(Departure& departure, backend::SqlReply reply, base::Instant started_at, bool storable);
  void handle_write(Client client, Values values, std::vector<Purge> purges);

  std::shared_ptr<backend::SqlRoute> statement_;
  std::atomic<int> listeners_ = 0;
  std::atomic<base::Instant> listening_since_ = base::Instant::min();
  std::atomic<bool> answered_ = false;
};

}  // namespace stockade::gateway
