#pragma once

#include "service/gateway/relay.h"

namespace stockade::gateway {

// A flight to an HTTP origin. Once the head shows that the response may be shared, its body is gathered and
// the flight lands with it. Otherwise the flight lands at once, so that the waiters go their own ways, and
// the response is relayed to the leader.
//
// What the key leaves out of a request is never in one whose response is shared. Either the request is a
// probe, which goes unchanged and only shows whether the key is shareable, or it goes normalized.
class OriginFetch final : public Relay {
 public:
  // Takes what it needs from the request, because a refresh outlives it.
  OriginFetch(std::shared_ptr<HttpRoute> route, const Client& client,
              const wire::NormalizedRequest& normalized, const Cache::Found& found);

  void start(Departure&& departure);

  bool answer_without_asking() override;
  void on_refused(backend::Refusal refusal) override;
  bool should_resend(const net::TransportError& cause) override;
  void on_head(const net::ParsedHead& head) override;
  void on_data(std::string_view piece) override;
  void on_end() override;
  void on_error(net::TransportError error) override;

 private:
  Client& client() override { return departure_.leader; }
  void send(Departure&& departure);
  base::Headers request_headers();  // Normalized.
  RequestTraits get_leader_traits();
  FailureRef restrict_failure(Failure failure);
  bool has_usable_stale_response();
  std::string_view forward_reason() const;

  void on_confirmed(base::Headers not_modified);
  std::optional<wire::Sharing> judge(int status, base::Headers headers);
  void prepare(int status, std::vector<base::Header> headers, wire::Sharing sharing);
  void land_shared(bool confirmed);
  void on_unshareable(const net::ParsedHead& head, base::Headers headers);
  void on_probed(const net::ParsedHead& head, const std::vector<base::Header>& headers,
                 wire::Sharing sharing);
  void relay_to_leader(const net::ParsedHead& head, base::Headers headers);
  void resend_unchanged();
  void on_slow_body();
  void give_up_sharing();
  bool leader_needs_range();
  void relay_gathered();

  Departure departure_;
  std::optional<base::HeaderBlock> copied_headers_;  // Unless the leader's own will do.
  RequestTraits refresh_traits_{};
  const wire::Ignored ignored_;
  const bool is_probe_;
  const bool is_head_;
  const bool asked_whole_;  // The client's conditions and Range were left out.
  const bool asks_peers_;
  bool revalidating_ = false;
  net::OutgoingRequest outgoing_;

  // While a shareable body is gathered.
  std::shared_ptr<Stored> response_;
  std::string body_;
  wire::Sharing sharing_;
  std::optional<uint64_t> length_;
  std::unique_ptr<net::Timer> slow_timer_;
  bool relaying_ = false;
  bool landed_ = false;
};

}  // namespace stockade::gateway
