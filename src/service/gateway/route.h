#pragma once

#include <memory>

#include "backend/registry.h"
#include "service/gateway/admission.h"
#include "service/gateway/core.h"
#include "service/gateway/settings.h"

namespace stockade::gateway {

// One [[routes]] table at work. Called on every loop. Requests in hand keep it alive across a reload.
class Route : public std::enable_shared_from_this<Route> {
 public:
  Route(std::shared_ptr<Core> core, RouteSettings settings, std::shared_ptr<backend::Backend> backend);
  virtual ~Route() = default;

  virtual void handle(Client client) = 0;

  // `path` as this route's own stored responses spell it, if that differs.
  virtual std::optional<std::string> canonical_path(std::string_view /*path*/) const { return std::nullopt; }

  // `target` without the query parameters that this route leaves out of its cache keys.
  virtual std::string normalize_target(std::string_view target) const { return std::string(target); }

  // False while canonical_path() may fall short, for want of knowing the types of the values.
  virtual bool knows_spellings() const { return true; }

  // Matches all that this route has stored.
  Cache::Match everything() const;

  const std::shared_ptr<Core> core;
  const RouteSettings settings;
  const std::shared_ptr<backend::Backend> backend;  // Null for a queue.
  const uint64_t id;                                // Never reused.
  const std::shared_ptr<Admission> admission;       // May be null.

 protected:
  template <class Self>
  std::shared_ptr<Self> shared(Self* self) {
    return {shared_from_this(), self};
  }

  // What `invalidates` names for a write with these values.
  std::vector<Purge> declared_purges(const PathPattern::Values& values) const;
};

base::Result<std::shared_ptr<Route>> make_route(std::shared_ptr<Core> core, const RouteSettings& settings,
                                                std::shared_ptr<backend::Backend> backend);

// For a client: 503, and why.
std::shared_ptr<Failure> refusal_failure(backend::Refusal refusal);

}  // namespace stockade::gateway
