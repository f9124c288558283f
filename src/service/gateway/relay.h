#pragma once

#include "service/gateway/http_route.h"
#include "service/gateway/request_class.h"

namespace stockade::gateway {

// Hands an origin's response to one client as it arrives. A client that is slower than the origin is fed from
// a spool, so the origin's permit is not held for it. It stays on the client's loop.
class Relay : public net::ResponseSink, public std::enable_shared_from_this<Relay> {
 public:
  Relay(std::shared_ptr<HttpRoute> route, const Client& client)
      : request_class(classify_request(client)), route_(std::move(route)) {}

  // No permit came, and nothing was sent.
  virtual void on_refused(backend::Refusal refusal) = 0;

  // After a wait for a permit. Returns true if it has found another way to answer, and needs no request.
  virtual bool answer_without_asking() { return false; }

  // Calls on_refused(), or on_error() if the request was waiting for an origin that it could not reach.
  void handle_refusal(backend::Refusal refusal);
  // Receives the handle of each wait for a permit after the first.
  virtual void wait_with(const backend::Ticket& /*ticket*/) {}

  // Set if the request must use an origin connection that belongs to the connection of its client.
  virtual std::optional<std::weak_ptr<const void>> get_connection_owner() const { return std::nullopt; }

  void on_interim(const net::ParsedHead& head) override;
  void on_possible_truncation() override { may_be_truncated_ = true; }
  bool should_resend(const net::TransportError& cause) override;
  void on_resend(net::OutgoingRequest&& request, net::TransportError cause) override;
  bool is_standing() const override { return stream_slot_ != nullptr; }

  const backend::RequestClass request_class;
  backend::Priority priority = backend::Priority::live;
  std::optional<base::Instant> first_queued_at;
  base::Instant sent_at;

 protected:
  virtual Client& client() = 0;

  // `headers` are end to end. With a known length they wait for the body, so that a small response is one
  // write.
  void relay_head(const net::ParsedHead& head, base::Headers headers, std::string_view cache_status);
  void relay_data(std::string_view piece);
  void relay_end();
  // Returns false if the response had begun, in which case the connection is cut.
  bool can_still_fail();
  void flush_head();
  // From now on nobody else needs the response: it is cut short if the client leaves, and paced if the spool
  // fills.
  void serve_only_client();

  FailureRef transport_failure(const net::TransportError& error) const;

  const std::shared_ptr<HttpRoute> route_;
  // Set before on_end() if nothing shows that the body is complete. Such a body must not be shared.
  bool may_be_truncated_ = false;

 private:
  enum class Stage { nothing, head_ready, streaming };

  void stop();
  base::Duration get_remaining_wait() const;
  net::Reply reply(std::string_view body) const;

  Stage stage_ = Stage::nothing;
  bool only_for_client_ = false;
  int status_ = 0;
  bool has_date_ = false;
  std::optional<uint64_t> length_;
  std::string lines_;
  StreamSlot stream_slot_;
  std::unique_ptr<net::TransportError> connect_error_;  // Of the last attempt, if it was never sent.
};

}  // namespace stockade::gateway
