#pragma once

#include <atomic>

#include "service/gateway/route.h"

namespace stockade::gateway {

// What a flight needs in order to run.
struct Departure {
  FlightRef flight;
  Client leader;                 // With no exchange for a refresh, whose client has been answered.
  std::unique_ptr<Claim> claim;  // If other nodes rely on this fetch.

  backend::Priority priority() const {
    return leader.exchange ? backend::Priority::live : backend::Priority::refresh;
  }
};

// The read path that HTTP and SQL routes share: answer from the cache, or join a flight, or start one.
class CachedRoute : public Route {
 public:
  CachedRoute(std::shared_ptr<Core> core, RouteSettings settings, std::shared_ptr<backend::Backend> backend);

  // Whether to call ask_peers() before fetching.
  bool has_peers_for(const Cache::Found& found) const {
    return core->peers && found.kind != Cache::Found::Kind::alone && settings.cache.collapse &&
           (!found.stored || found.stored->joinable);
  }
  // Lands the flight with what another node's fetch brought, if that began after `not_before`; or else calls
  // `fetch`. `headers` are the request's.
  void ask_peers(Departure departure, base::Headers headers, base::Instant not_before,
                 std::move_only_function<void(Departure)> fetch);

  // Ends a flight: stores what it brought, and tells each loop that has waiters, once. The caller answers the
  // leader.
  void land(Departure& departure, Landing landing);
  // The same for a response that may be shared, which gets its freshness here.
  void land_response(Departure& departure, const std::shared_ptr<Stored>& response, Terms terms,
                     Landing landing = {});
  // The same for a failure, leader included.
  void land_failure(Departure& departure, const FailureRef& failure);
  void land_refusal(Departure& departure, backend::Refusal refusal);

  void send_hit(Client& client, const StoredRef& stored);

  // An equal Variance is the same object each time, which lets the cache compare them by address.
  std::shared_ptr<const wire::Variance> intern(wire::Variance variance);

 protected:
  // The headers that select a variant for `client`. Valid until this thread's next call.
  virtual base::Headers normalize_headers(const Client& /*client*/) const { return {}; }
  virtual bool may_collapse() const { return settings.cache.collapse; }
  // Whether a request may have the result of a fetch that was sent before it arrived.
  virtual bool allows_staleness() const { return true; }

  // What each of this route's keys starts with.
  std::string_view key_prefix() const { return {reinterpret_cast<const char*>(&id), sizeof id}; }

  // Returns a flight for the caller to run, if one is needed. `client` is then still unanswered, and the
  // caller takes what it needs from the request before it calls depart(). `headers` are normalized.
  std::optional<Cache::Found> read(Client& client, std::string_view key, base::Headers headers,
                                   std::function<std::string()> label);
  Departure depart(Client&& client, Cache::Found&& found);

 private:
  void join(Client client, Cache::Found found, bool has_credentials);
  void release_overdue_joiners(Party& party);
  void retry_read(Client client);
  void follow_interest(Client& client, const FlightRef& flight);
  void answer(Joiner joiner, const Flight& flight, const Landing& landing);
  void adopt(Departure& departure, const Advice& advice, base::Instant asked_at);

  const std::string fingerprint_;  // Equal on nodes that may share responses. Empty on a single node.

  // The budget learns of a timeout only when the permit returns, which may be much later.
  std::atomic<bool> has_timed_out_ = false;

  std::mutex variances_mutex_;
  std::vector<std::shared_ptr<const wire::Variance>> variances_;
};

}  // namespace stockade::gateway
