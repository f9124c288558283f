// How an HTTP route's requests get a permit and reach the origin.

#include <atomic>
#include <memory>

#include "service/gateway/http_route.h"
#include "service/gateway/relay.h"
#include "service/gateway/route_table.h"

namespace stockade::gateway {
namespace {

// A refresh outlives the request that it copies, so the listener's max_waiting_bytes does not cover it.
std::atomic<size_t> waiting_refresh_bytes = 0;

struct ReleaseRefreshBytes {
  void operator()(std::atomic<size_t>* total_bytes) const { *total_bytes -= bytes; }
  size_t bytes = 0;
};
using RefreshReservation = std::unique_ptr<std::atomic<size_t>, ReleaseRefreshBytes>;

// Null if waiting refreshes would take more than `max_bytes`.
RefreshReservation reserve_refresh_bytes(const net::OutgoingRequest& request, size_t max_bytes) {
  const size_t bytes = request.target.size() + request.headers.size();
  RefreshReservation reservation(&waiting_refresh_bytes, {bytes});
  if (waiting_refresh_bytes.fetch_add(bytes) + bytes > max_bytes) reservation.reset();
  return reservation;
}

}  // namespace

backend::Ticket HttpRoute::send(Worker& worker, backend::Priority priority, net::OutgoingRequest&& request,
                                const std::shared_ptr<Relay>& relay) {
  relay->priority = priority;
  if (!relay->first_queued_at) relay->first_queued_at = worker.loop.now();
  if (auto permit = lane_->try_acquire(relay->request_class)) {
    send_with(std::move(*permit), worker, std::move(request), relay);
    return {};
  }
  RefreshReservation reservation;
  if (priority == backend::Priority::refresh && worker.table) {
    reservation = reserve_refresh_bytes(request, worker.table->settings.listener.max_waiting_bytes / 4);
    if (!reservation) {
      relay->handle_refusal(backend::Refusal::too_many_waiters);
      return {};
    }
  }
  return lane_->acquire(
      priority, worker.loop,
      [this, &worker, request = std::move(request), relay,
       reservation = std::move(reservation)](backend::Grant grant) mutable {
        if (!worker.table || relay->answer_without_asking()) return;
        if (!grant) return relay->handle_refusal(grant.error());
        send_with(std::move(*grant), worker, std::move(request), relay);
      },
      relay->request_class);
}

void HttpRoute::send_with(backend::Permit permit, Worker& worker, net::OutgoingRequest&& request,
                          const std::shared_ptr<Relay>& relay) {
  if (!worker.table) return;
  relay->sent_at = base::now();
  request.kind = base::TextHash()(relay->request_class.path_shape);
  request.connection_owner = relay->get_connection_owner();
  origin_.send(worker.http_client(origin_.destination()), std::move(permit), std::move(request), relay);
}

}  // namespace stockade::gateway
