#pragma once

#include "backend/http/http_backend.h"
#include "service/gateway/cached_route.h"
#include "wire/cache/sharing.h"

namespace stockade::gateway {

class Relay;

// A route to an HTTP origin. Reads go by way of the cache, and all else straight through.
class HttpRoute final : public CachedRoute {
 public:
  HttpRoute(std::shared_ptr<Core> core, RouteSettings settings, std::shared_ptr<backend::Backend> backend);

  void handle(Client client) override;
  std::string normalize_target(std::string_view target) const override;

  // Sends the request as it is, for this client alone.
  void pass(Client client);

  // Waits for a permit, then sends `request` and feeds the response to `relay`.
  backend::Ticket send(Worker& worker, backend::Priority priority, net::OutgoingRequest&& request,
                       const std::shared_ptr<Relay>& relay);

  const wire::SharingRules sharing_rules;

 private:
  void send_with(backend::Permit permit, Worker& worker, net::OutgoingRequest&& request,
                 const std::shared_ptr<Relay>& relay);
  void make_key(const Client& client, std::string_view method, std::string_view target,
                std::string& key) const;
  base::Headers normalize_headers(const Client& client) const override;

  const wire::RequestNormalizer normalizer_;
  backend::HttpBackend& origin_;
  const std::shared_ptr<backend::Lane> lane_;
};

}  // namespace stockade::gateway
