#include "net/client_pool.h"

#include <algorithm>
#include <array>

namespace stockade::net {

ClientPool::ClientPool(Loop& loop, std::shared_ptr<Destination> destination)
    : loop(loop), destination(std::move(destination)), expiry_timer_(loop, [this] { close_expired(); }) {}

ClientPool::~ClientPool() { destination->private_connection_count -= private_.size(); }

ClientConnection ClientPool::take(const Destination::ServerRef& server, base::Duration max_idle) {
  const auto found =
      std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& idle) { return idle.server == server; });
  if (found == idle_.rend() || loop.now() - found->since > max_idle) return {};
  ClientConnection connection = std::move(found->connection);
  idle_.erase(std::next(found).base());
  return connection;
}

void ClientPool::keep(Destination::ServerRef server, ClientConnection connection) {
  add_idle(idle_, {std::move(server), std::move(connection), loop.now()});
}

std::pair<Destination::ServerRef, ClientConnection> ClientPool::take_private(
    const std::weak_ptr<const void>& owner) {
  const auto found = std::ranges::find_if(private_, [&](const Idle& idle) {
    return !idle.owner.owner_before(owner) && !owner.owner_before(idle.owner);
  });
  if (found == private_.end()) return {};
  std::pair taken(std::move(found->server), std::move(found->connection));
  private_.erase(found);
  --destination->private_connection_count;
  return taken;
}

void ClientPool::keep_private(std::weak_ptr<const void> owner, Destination::ServerRef server,
                              ClientConnection connection) {
  const auto is_full = [&] { return private_.size() >= destination->get_options().max_private_connections; };
  if (is_full()) close_expired();
  if (is_full()) {
    private_.erase(private_.begin());
    ++destination->private_connection_evictions;
  } else {
    ++destination->private_connection_count;
  }
  add_idle(private_, {std::move(server), std::move(connection), loop.now(), std::move(owner)});
}

void ClientPool::add_idle(std::vector<Idle>& list, Idle idle) {
  idle.connection.socket->set_owner(*this);
  const bool may_have_closed = idle.connection.socket->may_read();
  list.push_back(std::move(idle));
  if (may_have_closed) on_socket_ready();
  if (!expiry_timer_.pending()) expiry_timer_.start(max_idle_time / 4);
}

// Whatever an idle connection has to read, an end or stray bytes, it is of no more use.
void ClientPool::on_socket_ready() {
  const auto is_readable = [](Idle& idle) {
    std::array<char, 1> byte;
    return idle.connection.socket->read(byte) != 0;
  };
  std::erase_if(idle_, is_readable);
  if (!private_.empty()) destination->private_connection_count -= std::erase_if(private_, is_readable);
}

void ClientPool::close_expired() {
  std::erase_if(idle_, [&](const Idle& idle) { return loop.now() - idle.since >= max_idle_time; });
  destination->private_connection_count -=
      std::erase_if(private_, [](const Idle& idle) { return idle.owner.expired(); });
  if (!idle_.empty() || !private_.empty()) expiry_timer_.start(max_idle_time / 4);
}

}  // namespace stockade::net
