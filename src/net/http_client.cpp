#include "net/http_client.h"

#include <future>

#include "net/client_transfer.h"

namespace stockade::net {

void ResponseSink::on_upgrade(const ParsedHead& /*head*/, UpgradedSocket&& /*upgraded*/) {
  on_error({TransportError::broken, "the server switched protocols unasked"});
}

void WholeResponse::on_head(const ParsedHead& head) {
  response_.status = head.status;
  response_.headers = base::HeaderBlock(head.headers);
}

void WholeResponse::on_data(std::string_view piece) {
  if (response_.body.size() + piece.size() <= max_body) {
    response_.body += piece;
    return;
  }
  transfer->cancel();
  on_error(
      {TransportError::broken, fmt::format("the response is larger than {}", base::format_bytes(max_body))});
}

HttpClient::HttpClient(Loop& loop, std::shared_ptr<Destination> destination)
    : pool_(std::make_unique<ClientPool>(loop, std::move(destination))) {}

HttpClient::~HttpClient() {
  while (!pool_->transfers.empty()) pool_->transfers.front()->cancel();
}

void HttpClient::fetch(OutgoingRequest request, WholeResponse::Callback done) {
  send(std::move(request), std::make_shared<WholeResponse>(std::move(done)));
}

void HttpClient::send(OutgoingRequest&& request, std::shared_ptr<ResponseSink> sink) {
  auto& transfers = pool_->transfers;
  transfers.push_front(std::make_shared<ClientTransfer>(*pool_, std::move(request), std::move(sink)));
  transfers.front()->start(transfers.begin());
}

bool HttpClient::idle() const { return pool_->transfers.empty() && !pool_->has_private_connections(); }

FetchResult fetch_blocking(std::shared_ptr<Destination> destination, OutgoingRequest request) {
  std::promise<FetchResult> promise;
  std::optional<HttpClient> client;
  Loop loop("fetch");
  loop.post([&] {
    client.emplace(loop, std::move(destination));
    client->fetch(std::move(request), [&](FetchResult result) { promise.set_value(std::move(result)); });
  });
  FetchResult result = promise.get_future().get();
  loop.run_and_wait([&] { client.reset(); });
  return result;
}

}  // namespace stockade::net
