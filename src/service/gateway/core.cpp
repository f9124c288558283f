#include "service/gateway/core.h"

#include "net/tunnel.h"
#include "service/gateway/route_table.h"

namespace stockade::gateway {
namespace {

// A quiet gateway counts every request towards the busiest paths and clients, and a busy one a sample.
constexpr base::Duration sample_period = 100ms;
constexpr size_t counted_in_full = 50;
constexpr uint64_t sample_one_in = 64;

}  // namespace

Worker::Worker(Core& core, net::Loop& loop, size_t index) : core(core), loop(loop), index(index) {}

Worker::~Worker() = default;

net::HttpClient& Worker::http_client(const std::shared_ptr<net::Destination>& destination) {
  return http_clients.try_emplace(destination, loop, destination).first->second;
}

void Worker::count_busiest(const Client& client) {
  if (loop.now() >= sample_period_end) {
    sample_period_end = loop.now() + sample_period;
    sampled_in_period = 0;
  }
  const bool in_full = sampled_in_period++ < counted_in_full;
  if (!in_full && base::thread_random().below(sample_one_in) != 0) return;
  const double weight = in_full ? 1 : sample_one_in;
  const std::lock_guard lock(busiest_mutex);
  busiest_paths.add(client.request().path(), weight, loop.now());
  busiest_clients.add(client.key_name.empty() ? client.address.text() : client.key_name, weight, loop.now());
}

void Worker::switch_to(std::shared_ptr<const RouteTable> next) {
  table = std::move(next);
  if (table) {
    // An idle client's connections are cheap to open again, and its backend may be gone for good.
    std::erase_if(http_clients, [](const auto& entry) { return entry.second.idle(); });
    return;
  }
  http_clients.clear();
  tunnels.clear();
  parties.clear();
}

Core::Core(const net::Loops& loops, service::Broker* broker, std::shared_ptr<Peers> peers)
    : broker(broker), peers(std::move(peers)) {
  for (const auto& loop : loops) workers.emplace_back(*this, *loop, workers.size());
}

Worker& Core::worker() {
  thread_local size_t index = 0;
  net::Loop* const loop = net::Loop::current();
  if (index >= workers.size() || &workers[index].loop != loop) {
    index =
        std::ranges::find(workers, loop, [](const Worker& worker) { return &worker.loop; }) - workers.begin();
  }
  return workers[index];
}

std::shared_ptr<const RouteTable> Core::table() const {
  const std::lock_guard lock(mutex);
  return current_table;
}

// The peers come first: a flight that asked them earlier is already in the cache, where the purge finds it.
size_t Core::purge(std::span<const Purge> purges) {
  if (peers && !purges.empty()) peers->announce(purges);
  return purge_here(purges);
}

size_t Core::purge_here(std::span<const Purge> purges) {
  const auto routes = table();
  if (!routes) return 0;
  size_t dropped = 0;
  std::vector<Cache::Match> matches;
  for (const Purge& purge : purges) {
    if (purge.kind == Purge::Kind::tag) {
      dropped += cache.purge_tag(purge.value);
    } else {
      routes->add_matches(purge, matches);
    }
  }
  dropped += cache.purge(matches);
  counters.purged.add(dropped);
  return dropped;
}

StreamSlot Core::open_stream(size_t max_streams) {
  const size_t open = ++streams;
  StreamSlot slot(&streams);
  return open <= max_streams ? std::move(slot) : nullptr;
}

}  // namespace stockade::gateway
