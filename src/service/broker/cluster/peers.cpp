#include "service/broker/cluster/peers.h"

#include "base/digest.h"
#include "base/url.h"
#include "service/broker/cluster/transcript.h"

namespace stockade::service {
namespace {

constexpr std::string_view forwarding_use = "queues";
constexpr uint64_t max_call_bytes = 64 * base::mib;

struct CallTarget {
  journal::NodeId recipient = 0;
  journal::NodeId sender = 0;
  uint64_t serial = 0;
  Operation operation{};

  std::string text() const {
    return fmt::format("/queues/{}/{}/{}/{}/{}", forwarding_version, recipient, sender, serial,
                       static_cast<int>(operation));
  }

  // Nothing unless this release would write it so.
  static std::optional<CallTarget> parse(std::string_view text) {
    std::string_view rest = text;
    const auto next = [&] { return base::parse_number<uint64_t>(base::take_until(rest, '/')).value_or(0); };
    for (int skipped = 0; skipped < 3; ++skipped) next();
    const CallTarget target{next(), next(), next(), static_cast<Operation>(next())};
    return target.text() == text ? std::optional(target) : std::nullopt;
  }
};

std::string authorization_for(const cluster::Seal& seal, std::string_view target, uint64_t body_bytes) {
  return "Stockade " + seal.digest(fmt::format("{} {}", target, body_bytes));
}

std::string call_purpose(std::string_view target) { return std::string("call ").append(target); }
std::string answer_purpose(std::string_view target) { return std::string("answer ").append(target); }

net::TransportError failure_of(int status) {
  using Error = net::TransportError;
  switch (status) {
    case 200:
      return {Error::broken, "its answer was not made with the [cluster] secret"};
    case 403:
      return {Error::unreachable, "its [cluster] secret differs"};
    case 404:
      return {Error::unreachable,
              "it runs an incompatible release; stop every node, then start them on one release"};
    case 409:
      return {Error::unreachable, "the call came late"};
    case 421:
      return {Error::unreachable, "another node answers at that address"};
    default:
      return {Error::broken, fmt::format("it answered {}", status)};
  }
}

}  // namespace

PeerClients::PeerClients(net::Loop& loop, journal::NodeId self, std::string_view secret)
    : loop_(loop), self_(self), seal_(secret, forwarding_use) {}

base::Result<net::HttpClient*> PeerClients::client_for(const std::string& address) {
  if (const auto found = clients_.find(address); found != clients_.end()) return &found->second;
  const auto url = base::parse_url("http://" + address);
  const auto destination = url ? net::Destination::make({*url}) : std::unexpected(url.error());
  if (!destination) return std::unexpected(destination.error());
  return &clients_.try_emplace(address, loop_, *destination).first->second;
}

void PeerClients::keep_only(const journal::Membership& members) {
  if (clients_.size() <= members.addresses.size()) return;
  std::erase_if(clients_, [&](const auto& client) {
    return client.second.idle() && std::ranges::none_of(members.addresses, [&](const auto& member) {
             return member.second == client.first;
           });
  });
}

net::Task PeerClients::call(journal::NodeId node, const std::string& address, Operation operation,
                            std::string_view transcript, base::Duration timeout, Callback done) {
  const auto client = client_for(address);
  if (!client) {
    loop_.post([done = std::move(done), why = client.error().message]() mutable {
      done(std::unexpected(net::TransportError{net::TransportError::unreachable, why}));
    });
    return [] {};
  }
  const std::string target = CallTarget{node, self_, ++serial_, operation}.text();
  net::OutgoingRequest request{.method = "POST",
                               .target = target,
                               .host = address,
                               .body = seal_.close(call_purpose(target), transcript),
                               .timeout = timeout};
  base::append_header(request.headers, "Authorization",
                      authorization_for(seal_, target, request.body.size()));
  const auto sink = std::make_shared<net::WholeResponse>(
      [this, purpose = answer_purpose(target), done = std::move(done)](net::FetchResult fetched) mutable {
        if (!fetched) return done(std::unexpected(std::move(fetched.error())));
        auto outcome = fetched->status == 200 ? seal_.open(purpose, fetched->body) : std::nullopt;
        if (!outcome) return done(std::unexpected(failure_of(fetched->status)));
        done(std::move(*outcome));
      });
  (*client)->send(std::move(request), sink);
  return [weak = std::weak_ptr(sink)] {
    if (const auto held = weak.lock()) held->transfer->cancel();
  };
}

PeerHandler::PeerHandler(journal::NodeId self, std::string_view secret, Serve serve)
    : self_(self), seal_(secret, forwarding_use), serve_(std::move(serve)) {}

uint64_t PeerHandler::admit_body(net::Exchange& exchange) {
  const net::Request& request = exchange.request();
  const uint64_t length =
      base::parse_number<uint64_t>(request.header("content-length").value_or("")).value_or(0);
  const auto target = CallTarget::parse(request.target);
  if (!base::secrets_equal(request.header("authorization").value_or(""),
                           authorization_for(seal_, request.target, length))) {
    exchange.respond_error(403, "this port is for other nodes");
  } else if (!target) {
    exchange.respond_error(404, "no such call");
  } else if (target->recipient != self_) {
    exchange.respond_error(421, "the call is for another node");
  } else if (!senders_[target->sender].admit(target->serial)) {
    exchange.respond_error(409, "the call is late, or has come before");
  }
  return std::min(length, max_call_bytes);
}

// A body that opens is not empty, so admit_body() has passed its call.
void PeerHandler::handle(net::Exchange exchange) {
  const net::Request& request = exchange.request();
  const auto target = CallTarget::parse(request.target);
  auto transcript = seal_.open(call_purpose(request.target), request.body);
  if (!target || !transcript) return exchange.respond_error(403, "this port is for other nodes");

  std::string purpose = answer_purpose(request.target);
  const auto held = std::make_shared<net::Exchange>(std::move(exchange));
  net::Task stop = serve_(target->operation, std::move(*transcript),
                          [this, held, purpose = std::move(purpose)](const std::string& outcome) {
                            const std::string sealed = seal_.close(purpose, outcome);
                            held->respond({.body = sealed});
                          });
  if (*held) held->on_client_left(std::move(stop));
}

}  // namespace stockade::service
