#include "net/destination.h"

#include <algorithm>

#include "base/log.h"
#include "base/random.h"
#include "net/workers.h"

namespace stockade::net {
namespace {

constexpr base::Duration lookup_interval = 10s;

std::vector<const LoadBalancer::Member*> to_members(const std::vector<Destination::ServerRef>& servers) {
  std::vector<const LoadBalancer::Member*> members;
  members.reserve(servers.size());
  for (const auto& server : servers) members.push_back(server.get());
  return members;
}

}  // namespace

base::Result<std::shared_ptr<Destination>> Destination::make(std::vector<base::Url> urls,
                                                             const TlsTrust& trust,
                                                             DestinationOptions options) {
  auto destination = std::make_shared<Destination>();
  for (const base::Url& url : urls) {
    if (url.scheme != "http" && url.scheme != "https")
      return base::fail("expected an http:// or https:// URL");
    destination->has_names_ |= !Ip::parse(url.host);
    if (url.scheme == "http" || destination->tls_) continue;
    auto context = make_client_context(trust);
    if (!context) return std::unexpected(context.error());
    destination->tls_ = std::move(*context);
  }
  destination->options_ = std::move(options);
  destination->urls_ = std::move(urls);
  if (!destination->has_names_) destination->look_up();
  return destination;
}

Destination::ServerRef Destination::pick(base::Instant now, const std::vector<ServerRef>& excluded,
                                         const std::vector<ServerRef>& failed) {
  const std::lock_guard lock(mutex_);
  if (has_names_ && now >= next_lookup_ && !servers_.empty()) start_lookup();
  const auto index =
      balancer_.pick_member(now, base::thread_random(), to_members(excluded), to_members(failed));
  return index ? servers_[*index] : nullptr;
}

bool Destination::has_alternative(const std::vector<ServerRef>& failed) const {
  const std::lock_guard lock(mutex_);
  return balancer_.has_alternative(to_members(failed));
}

void Destination::record_observation(const ServerRef& server, const LoadBalancer::Observation& observation,
                                     base::Instant now) {
  const bool is_unreachable = observation.result == LoadBalancer::Result::unreachable;
  if (server_count_ < 2 && !is_unreachable) return;
  std::unique_lock lock(mutex_);
  if (is_unreachable) next_lookup_ = std::min(next_lookup_, now + 1s);
  if (!std::ranges::contains(servers_, server)) return;
  const auto [ejection_reason, is_restored] = balancer_.record_observation(*server, observation, now);
  if (!ejection_reason.empty()) ++ejection_count_;
  lock.unlock();
  const std::string& name = options_.log_name;
  if (name.empty()) return;
  if (!ejection_reason.empty())
    base::log(base::LogLevel::warning, "{}: ejected {}: {}", name, server->address.text(), ejection_reason);
  if (is_restored) base::log(base::LogLevel::info, "{}: restored {}", name, server->address.text());
}

std::vector<Destination::ServerRef> Destination::get_servers(base::Instant now) {
  const std::lock_guard lock(mutex_);
  if (has_names_ && now >= next_lookup_) start_lookup();
  return servers_;
}

void Destination::report(base::MetricGroup& group) const {
  const base::Instant now = base::now();
  const std::lock_guard lock(mutex_);
  const auto ejected_count =
      std::ranges::count_if(servers_, [&](const ServerRef& server) { return server->is_ejected(now); });
  group.gauge("addresses", "Addresses that the URLs resolve to.", static_cast<double>(servers_.size()))
      .gauge("ejected_addresses", "Addresses that are ejected now.", static_cast<double>(ejected_count))
      .counter("ejections", "Times that an address in service was ejected.", ejection_count_)
      .gauge("private_connections", "Idle connections that each belong to one client connection.",
             static_cast<double>(private_connection_count))
      .counter("private_connection_evictions", "Private connections closed at max_private_connections.",
               private_connection_evictions);
}

void Destination::after_lookup(const void* owner, Loop& loop, Task task) {
  const std::lock_guard lock(mutex_);
  waiters_.push_back({owner, &loop, std::move(task)});
  start_lookup();
}

void Destination::forget(const void* owner) {
  const std::lock_guard lock(mutex_);
  std::erase_if(waiters_, [&](const Waiter& waiter) { return waiter.owner == owner; });
}

std::string Destination::lookup_failure() const {
  const std::lock_guard lock(mutex_);
  return lookup_failure_;
}

void Destination::start_lookup() {
  static Workers resolvers("dns", 4);
  if (!std::exchange(looking_up_, true)) resolvers.submit([self = shared_from_this()] { self->look_up(); });
}

void Destination::look_up() {
  std::vector<base::Result<std::vector<Address>>> answers;
  answers.reserve(urls_.size());
  for (const base::Url& url : urls_) answers.push_back(resolve(url.host, url.port));

  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < urls_.size(); ++i) {
    const base::Url& url = urls_[i];
    // A name that fails to resolve keeps the addresses that it had.
    if (!answers[i]) {
      lookup_failure_ = answers[i].error().message;
      continue;
    }
    std::vector<Address>& unknown = *answers[i];
    std::erase_if(servers_, [&](const ServerRef& server) {
      const bool is_gone = server->url == url && std::erase(unknown, server->address) == 0;
      if (is_gone) balancer_.remove_member(*server);
      return is_gone;
    });
    for (const Address& address : unknown) {
      Server& server = *servers_.emplace_back(std::make_shared<Server>());
      server.address = address;
      server.url = url;
      if (url.scheme == "https") server.tls = tls_;
      balancer_.add_member(server);
    }
  }
  server_count_ = servers_.size();
  looking_up_ = false;
  next_lookup_ = base::now() + lookup_interval;
  for (Waiter& waiter : std::exchange(waiters_, {})) waiter.loop->post(std::move(waiter.task));
}

}  // namespace stockade::net
