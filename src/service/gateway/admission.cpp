#include "service/gateway/admission.h"

#include <cmath>
#include <mutex>

#include "net/error_reply.h"
#include "policy/bucket_table.h"
#include "service/gateway/core.h"

namespace stockade::gateway {
namespace {

// One element of X-Forwarded-For: an address with or without quotes, brackets, a zone and a port.
std::optional<net::Ip> parse_forwarded_hop(std::string_view hop) {
  if (base::istarts_with(hop, "for=")) hop.remove_prefix(4);
  if (hop.starts_with('"')) hop.remove_prefix(1);
  if (hop.starts_with('[')) hop.remove_prefix(1);
  hop = hop.substr(0, hop.find_first_of("\"]%;"));
  if (const auto ip = net::Ip::parse(hop)) return ip;
  return net::Ip::parse(hop.substr(0, hop.rfind(':')));
}

}  // namespace

struct Admission::Shard {
  std::mutex mutex;
  policy::BucketTable buckets;
};

// The headers are those of draft-ietf-httpapi-ratelimit-headers: q tokens in w seconds; r left, and t seconds
// until there is another.
Admission::Admission(std::string_view name, AdmissionSettings settings, Peers* peers, std::string_view scope)
    : settings_(std::move(settings)),
      lines_before_count_(
          fmt::format("RateLimit-Policy: \"{0}\";q={1:.0f};w={2:.0f}\r\nRateLimit: \"{0}\";r=", name,
                      settings_.rate.burst, std::ceil(settings_.rate.burst / settings_.rate.per_second))) {
  if (peers != nullptr) {
    shared_ = peers->share_buckets(fmt::format("{} {}", name, scope), settings_);
    return;
  }
  const size_t count = settings_.per == AdmissionSettings::Per::all
                           ? 1
                           : std::clamp<size_t>(settings_.max_clients / 1024, 1, 16);
  for (size_t i = 0; i < count; ++i) shards_.push_back(std::make_unique<Shard>());
}

Admission::~Admission() = default;

std::string_view Admission::given_name(const Client& client) const {
  using Per = AdmissionSettings::Per;
  if (settings_.per == Per::all) return "all";
  if (settings_.per == Per::key) return client.key_name;
  return settings_.per == Per::header ? client.request().header(settings_.header).value_or("") : "";
}

// Those who show no key or header are told apart by address, so that leaving it out gains nothing.
uint64_t Admission::identify(const Client& client) const {
  if (settings_.per == AdmissionSettings::Per::all) return 0;
  const std::string_view name = given_name(client);
  return name.empty() ? ~base::TextHash()(client.address.get_subscriber().as_bytes())
                      : base::TextHash()(name);
}

// No given name holds a line break.
std::string Admission::bucket_name(const Client& client) const {
  const std::string_view name = given_name(client);
  return name.empty() ? std::string("\n").append(client.address.get_subscriber().as_bytes())
                      : std::string(name);
}

Ruling Admission::take(const Client& client) {
  const policy::Rate& rate = settings_.rate;
  const base::Instant now = client.worker->loop.now();
  const uint64_t id = identify(client);
  Shard& shard = *shards_[id % shards_.size()];
  const std::lock_guard lock(shard.mutex);
  policy::TokenBucket& bucket = shard.buckets.find(id, settings_.max_clients / shards_.size(), rate, now);
  const bool admitted = bucket.try_take(rate, now);
  const double left = std::floor(bucket.available(rate, now));
  return {admitted, left, bucket.wait_for(rate, now, left + 1)};
}

Admission::Verdict Admission::admit(Client& client) {
  const std::optional<Ruling> ruling =
      shared_ ? shared_->take(bucket_name(client), client.worker->loop.now()) : take(client);
  if (!ruling) return Verdict::undecided;
  return carry_out(*ruling, client) ? Verdict::admitted : Verdict::refused;
}

void Admission::decide(Client client, std::move_only_function<void(Client)> admitted) {
  const std::string bucket = bucket_name(client);
  net::Loop& loop = client.worker->loop;
  // The core keeps the client's worker alive.
  auto core = client.worker->core.shared_from_this();
  shared_->ask(bucket, loop,
               [self = shared_from_this(), core = std::move(core), client = std::move(client),
                admitted = std::move(admitted)](Ruling ruling) mutable {
                 if (client.worker->table && self->carry_out(ruling, client)) admitted(std::move(client));
               });
}

void Admission::charge(std::string_view bucket, net::Loop& loop) {
  shared_->ask(bucket, loop, [](Ruling) {});
}

bool Admission::carry_out(const Ruling& ruling, Client& client) const {
  const auto& [admitted, left, until_next] = ruling;
  std::string& lines = client.reply_lines;
  lines.reserve(lines.size() + lines_before_count_.size() + 48);
  base::append(lines, lines_before_count_, base::Digits(static_cast<uint64_t>(left)),
               ";t=", base::Digits(std::chrono::ceil<std::chrono::seconds>(until_next).count()), "\r\n");
  if (admitted) return true;
  net::append_retry_after(lines, until_next);
  client.worker->core.counters.rate_limited.add();
  client.send_json(429, "{\"error\":\"too many requests\"}\n");
  return false;
}

size_t Admission::client_count() const {
  size_t total = shared_ ? shared_->size() : 0;
  for (const auto& shard : shards_) {
    const std::lock_guard lock(shard->mutex);
    total += shard->buckets.size();
  }
  return total;
}

bool is_trusted(const net::Ip& ip, const std::vector<net::Network>& trusted_proxies) {
  return std::ranges::any_of(trusted_proxies,
                             [&](const net::Network& network) { return network.contains(ip); });
}

net::Ip find_client_address(const net::Request& request, const std::vector<net::Network>& trusted_proxies) {
  const std::string hops = base::joined_header(request.headers, "x-forwarded-for").value_or("");
  net::Ip client = request.peer;
  for (std::string_view rest = hops; !rest.empty() && is_trusted(client, trusted_proxies);) {
    const size_t separator = rest.find_last_of(", \t");
    const std::string_view hop = rest.substr(separator + 1);
    rest = rest.substr(0, separator == std::string_view::npos ? 0 : separator);
    if (hop.empty()) continue;
    const auto ip = parse_forwarded_hop(hop);
    if (!ip) break;
    client = *ip;
  }
  return client;
}

}  // namespace stockade::gateway
