#pragma once

#include <map>
#include <memory>

#include "service/gateway/route.h"
#include "service/gateway/router.h"

namespace stockade::gateway {

class AccessLog;

// One configuration of the gateway, ready to serve. Immutable: a reload makes another.
class RouteTable {
 public:
  struct Match {
    Route* route = nullptr;
    // Another route that an origin may take the path to be for. Its keys apply too, and its admission first.
    const Route* lookalike = nullptr;
    std::string allowed_methods;  // If only the method was wrong.

    const std::shared_ptr<Admission>& admission() const {
      return (lookalike != nullptr && lookalike->admission ? lookalike : route)->admission;
    }
  };

  // Routes and buckets that are the same as in `previous`, which may be null, are carried over.
  static base::Result<std::shared_ptr<const RouteTable>> build(const std::shared_ptr<Core>& core,
                                                               const GatewaySettings& settings,
                                                               const backend::Backends& backends,
                                                               const RouteTable* previous);

  RouteTable(GatewaySettings settings, backend::Backends backends);
  ~RouteTable();

  Match match(const net::Request& request) const;
  // The name of the bearer key that the request shows; empty if it shows none of ours.
  std::string_view find_key(const net::Request& request) const;
  void add_matches(const Purge& purge, std::vector<Cache::Match>& matches) const;

  // Ends the subscriptions that `next`, which may be null, has not taken over. It cannot be left to the
  // destructor: a subscription's own handler may hold the last reference to the table.
  void stop_listening(const RouteTable* next) const;

  const GatewaySettings settings;
  const backend::Backends backends;
  std::vector<std::shared_ptr<Route>> routes;
  std::shared_ptr<Admission> admission;   // May be null.
  std::shared_ptr<AccessLog> access_log;  // Likewise.

 private:
  struct Listener;

  base::Result<> add_routes(const std::shared_ptr<Core>& core, const RouteTable* previous);
  base::Result<> listen(const RouteTable* previous);
  Match first_match(const Router& router, std::string_view path, const net::Request& request) const;

  Router router_;
  std::optional<Router> lenient_router_;          // Only if some route to an origin is guarded.
  std::map<std::string, std::string> key_names_;  // By the SHA-256 of the token.
  std::map<backend::Backend*, std::shared_ptr<Listener>> listeners_;
};

}  // namespace stockade::gateway
