#include "net/listener.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>

#include <climits>

#include "net/error_reply.h"
#include "net/server_connection.h"

namespace stockade::net {
namespace {

constexpr int accepts_per_turn = 64;
constexpr size_t max_small_request_bytes = 8 * base::kib;

// Clients may not take the last descriptors: backends, spools and the store need some in order to answer
// them.
int find_first_reserved_descriptor() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const int available = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
  return available - std::min(available / 4, 1024);
}

}  // namespace

Listener::Listener(std::string name, ListenerSettings settings, SomeLoops loops, Handler& handler)
    : name(std::move(name)), settings(std::move(settings)), handler(handler) {
  for (const auto& loop : loops) shards_.emplace_back(*loop);
}

base::Result<> Listener::start() {
  if (auto loaded = load_certificate(); !loaded) return loaded;
  if (auto bound = bind_socket(); !bound) return bound;
  first_reserved_descriptor_ = find_first_reserved_descriptor();
  for (Shard& shard : shards_) {
    shard.loop.run_and_wait([&] {
      shard.sweep_timer = std::make_unique<Timer>(shard.loop, [this, &shard] { sweep(shard); });
      sweep(shard);
    });
  }
  Loop& first = shards_.front().loop;
  first.run_and_wait([&] {
    watcher_ = std::make_unique<Watcher>(first, socket_.get(), [this](unsigned) { accept_some(); });
    resume_timer_ = std::make_unique<Timer>(first, [this] { watcher_->watch(Watcher::readable); });
    watcher_->watch(Watcher::readable);
  });
  return {};
}

base::Result<> Listener::load_certificate() {
  if (!settings.tls) return {};
  auto context = make_server_context(*settings.tls);
  if (!context) return std::unexpected(context.error());
  const std::lock_guard lock(tls_mutex_);
  tls_ = std::move(*context);
  return {};
}

base::Result<> Listener::bind_socket() {
  sockaddr_storage storage{};
  socklen_t size = settings.address.to_socket(storage);
  auto* generic = reinterpret_cast<sockaddr*>(&storage);
  socket_ = Descriptor(::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  // Without this, megabytes must drain before a socket is writable again, and a steady reader looks stalled.
  const int max_unsent = 256 * base::kib;
  // Accepted sockets inherit the TCP options. The kernel caps the backlog at net.core.somaxconn.
  if (!socket_ || setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      setsockopt(socket_.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &max_unsent, sizeof max_unsent) != 0 ||
      bind(socket_.get(), generic, size) != 0 || ::listen(socket_.get(), INT_MAX) != 0 ||
      getsockname(socket_.get(), generic, &size) != 0) {
    return base::fail("{} cannot listen on {}: {}", name, settings.address.text(),
                      base::describe_errno(errno));
  }
  address = Address::from_socket(storage);
  return {};
}

void Listener::accept_some() {
  for (int turn = 0; turn < accepts_per_turn; ++turn) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    Descriptor client(
        accept4(socket_.get(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!client) {
      if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
        // Clients wait in the backlog meanwhile. Left on, the watcher would spin.
        watcher_->watch(0);
        resume_timer_->start(50ms);
      }
      return;
    }
    // The kernel hands out the lowest free number, so a high one means that all below it are in use.
    if (client.get() >= first_reserved_descriptor_ || connection_count() >= settings.max_connections) {
      turn_away(std::move(client));
      continue;
    }
    ++accepted_;
    Shard& shard =
        *std::ranges::min_element(shards_, {}, [](const Shard& each) { return each.count.load(); });
    ++shard.count;
    shard.loop.post(
        [self = shared_from_this(), &shard, client = std::move(client),
         ip = Address::from_socket(peer).ip]() mutable { self->adopt(shard, std::move(client), ip); });
  }
}

void Listener::turn_away(Descriptor client) {
  ++turned_away_;
  if (settings.tls) return;
  const std::string body = error_body("too many connections");
  std::string reply = fmt::format("HTTP/1.1 503 Service Unavailable\r\n{}", json_content_type);
  append_retry_after(reply);
  reply += fmt::format("Content-Length: {}\r\nConnection: close\r\n\r\n{}", body.size(), body);
  // Closing with the request unread would reset the connection, and the reply with it.
  recv(client.get(), nullptr, settings.max_header_bytes, MSG_TRUNC);
  send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
}

void Listener::adopt(Shard& shard, Descriptor client, const Ip& peer) {
  if (!shard.sweep_timer) {
    --shard.count;
    return;
  }
  const std::lock_guard lock(tls_mutex_);
  shard.connections.insert(
      std::make_shared<ServerConnection>(shared_from_this(), shard, std::move(client), peer, tls_));
}

// One pass over all deadlines, a few times a second, spares each request its timer operations.
void Listener::sweep(Shard& shard) {
  std::vector<std::shared_ptr<ServerConnection>> overdue;
  for (const auto& connection : shard.connections) {
    if (connection->is_overdue(shard.loop.now())) overdue.push_back(connection);
  }
  for (const auto& connection : overdue) connection->time_out();
  const base::Duration shortest = std::min(settings.client_timeout, settings.idle_timeout);
  shard.sweep_timer->start(shutting_down ? 20ms : std::clamp<base::Duration>(shortest / 4, 10ms, 1s));
}

void Listener::stop_accepting() {
  if (shutting_down.exchange(true)) return;
  shards_.front().loop.run_and_wait([this] {
    if (watcher_) accept_some();
    resume_timer_.reset();
    watcher_.reset();
    socket_ = Descriptor();
  });
  for (Shard& shard : shards_) {
    shard.loop.run_and_wait([&] {
      if (shard.sweep_timer) sweep(shard);
    });
  }
}

void Listener::close_connections() {
  handler_gone = true;
  for (Shard& shard : shards_) {
    shard.loop.run_and_wait([&] {
      shard.sweep_timer.reset();
      for (const auto& connection : std::exchange(shard.connections, {})) connection->close();
    });
  }
}

// Large requests may fill half of the limit and small writes three quarters, so that neither can shut out
// ordinary reads. A request that is larger than its share is accepted while the others take little.
bool Listener::has_waiting_capacity(uint64_t request_bytes, uint64_t counted_bytes, bool is_read) const {
  const uint64_t quarter = settings.max_waiting_bytes / 4;
  const uint64_t limit = quarter * (request_bytes > max_small_request_bytes ? 2 : is_read ? 4 : 3);
  const uint64_t other_bytes = waiting_bytes.load(std::memory_order_relaxed) - counted_bytes;
  return other_bytes + std::min(request_bytes, quarter) <= limit;
}

size_t Listener::connection_count() const {
  size_t total = 0;
  for (const Shard& shard : shards_) total += shard.count;
  return total;
}

void Listener::report(base::Report& report) const {
  report.add("listener", name)
      .gauge("connections", "Open client connections.", static_cast<double>(connection_count()))
      .counter("accepted", "Connections accepted.", accepted_)
      .counter("turned_away", "Connections refused at max_connections or the descriptor limit.", turned_away_)
      .counter("malformed", "Requests refused for their syntax or size.", malformed)
      .gauge("waiting_bytes", "The size of the requests that are not answered yet.",
             static_cast<double>(waiting_bytes))
      .counter("waiting_overflows", "Requests refused at max_waiting_size.", waiting_overflows)
      .counter("timed_out", "Connections closed because the client was too slow.", timed_out);
}

}  // namespace stockade::net
