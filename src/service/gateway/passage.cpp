#include "service/gateway/passage.h"

#include "base/url.h"
#include "net/tunnel.h"
#include "service/gateway/forwarding.h"
#include "service/gateway/route_table.h"

namespace stockade::gateway {
namespace {

// The target with its query, even an empty one: POST /index.php?a must not empty all of /index.php.
Purge exactly(std::string_view target) {
  return {Purge::Kind::path, std::string(target) + (target.contains('?') ? "" : "?")};
}

}  // namespace

Passage::Passage(std::shared_ptr<HttpRoute> route, Client client, bool safe, std::vector<Purge> purges)
    : Relay(std::move(route), client), client_(std::move(client)), safe_(safe), purges_(std::move(purges)) {}

// A write that timed out may have taken effect since. The backend lets go of this only when it is over.
Passage::~Passage() {
  if (timed_out_ && !safe_) route_->core->purge(purges_);
}

void Passage::wait_with(const backend::Ticket& ticket) {
  if (safe_ && client_.exchange && transfer == nullptr)
    client_.exchange.on_client_left([ticket] { ticket.withdraw(); });
}

std::optional<std::weak_ptr<const void>> Passage::get_connection_owner() const {
  if (!client_.exchange.is_connection_private()) return std::nullopt;
  return client_.exchange.get_connection_owner();
}

void Passage::on_refused(backend::Refusal refusal) {
  client_.send_failure(*refusal_failure(refusal), nullptr);
}

void Passage::on_head(const net::ParsedHead& head) {
  if (head.status < 400) invalidate(head.headers);
  serve_only_client();
  if (route_->core->peers && !safe_ && head.status < 400 && !is_event_stream(head.headers))
    return relay_after_purges(head);
  relay_head(head, end_to_end_headers(head.headers), safe_ ? "fwd=bypass" : "fwd=method");
}

// The client's next read may go to any node.
void Passage::relay_after_purges(const net::ParsedHead& head) {
  if (transfer == nullptr) return;
  transfer->pause();
  route_->core->peers->after_purges(
      client_.worker->loop,
      [this, weak = weak_from_this(), status = head.status, length = head.content_length,
       headers = base::HeaderBlock(end_to_end_headers(head.headers))] {
        const auto self = weak.lock();
        if (!self || transfer == nullptr) return;
        transfer->resume();
        relay_head({.status = status, .content_length = length}, headers, "fwd=method");
      });
}

void Passage::on_error(net::TransportError error) {
  const FailureRef failure = transport_failure(error);
  if (!can_still_fail()) return;
  timed_out_ = error.kind == net::TransportError::timed_out;
  if (error.kind != net::TransportError::unreachable) invalidate({});
  client_.send_failure(*failure, nullptr);
}

// RFC 9111 section 4.4.
void Passage::invalidate(base::Headers response) {
  if (safe_) return;
  const net::Request& request = client_.request();
  purges_.push_back(exactly(request.target));
  for (const char* name : {"location", "content-location"}) {
    const std::string_view named = base::find_header(response, name).value_or("");
    if (named.starts_with('/') && !named.starts_with("//")) {
      purges_.push_back(exactly(named.substr(0, named.find('#'))));
    } else if (const auto url = base::parse_url(named); url && url->authority == request.header("host")) {
      purges_.push_back(exactly(url->path + '?' + url->query));
    }
  }
  route_->core->purge(purges_);
}

void Passage::on_upgrade(const net::ParsedHead& head, net::UpgradedSocket&& upgraded) {
  if (!asks_for_websocket(client_.request())) return Relay::on_upgrade(head, std::move(upgraded));
  Worker& worker = *client_.worker;
  const GatewaySettings& settings = worker.table->settings;
  StreamSlot slot = route_->core->open_stream(settings.max_streams);
  if (!slot) return client_.send_error(503, "too many streams are open");
  const std::string greeting =
      fmt::format("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n{}\r\n",
                  header_lines(end_to_end_headers(head.headers)));
  net::UpgradedSocket client = client_.exchange.take_socket();
  if (!client.socket) return;
  const auto place = worker.tunnels.emplace(worker.tunnels.end());
  *place = std::make_unique<net::Tunnel>(
      worker.loop, std::move(client), std::move(upgraded), greeting, settings.stream_idle_timeout,
      [&worker, place, slot = std::move(slot)] { worker.tunnels.erase(place); });
}

}  // namespace stockade::gateway
