#pragma once

#include "service/gateway/relay.h"

namespace stockade::gateway {

// A request that goes to the origin for its own client alone: a write, a WebSocket, or a read that nobody
// could share.
class Passage final : public Relay {
 public:
  // `purges` are applied, with the request's own URL, if an unsafe request may have changed anything.
  Passage(std::shared_ptr<HttpRoute> route, Client client, bool safe, std::vector<Purge> purges);

  ~Passage() override;

  // A safe request is withdrawn if its client leaves while it waits.
  void wait_with(const backend::Ticket& ticket) override;

  std::optional<std::weak_ptr<const void>> get_connection_owner() const override;
  void on_refused(backend::Refusal refusal) override;
  void on_head(const net::ParsedHead& head) override;
  void on_data(std::string_view piece) override { relay_data(piece); }
  void on_end() override { relay_end(); }
  void on_error(net::TransportError error) override;
  void on_upgrade(const net::ParsedHead& head, net::UpgradedSocket&& upgraded) override;

 private:
  Client& client() override { return client_; }
  void invalidate(base::Headers response);
  void relay_after_purges(const net::ParsedHead& head);

  Client client_;
  const bool safe_;
  std::vector<Purge> purges_;
  bool timed_out_ = false;
};

}  // namespace stockade::gateway
