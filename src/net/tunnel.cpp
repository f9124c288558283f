#include "net/tunnel.h"

namespace stockade::net {
namespace {

constexpr int copies_per_turn = 16;
// How long one side has to finish after the other has.
constexpr base::Duration closing_time = 5s;

}  // namespace

Tunnel::Tunnel(Loop& loop, UpgradedSocket client, UpgradedSocket server, std::string_view greeting,
               base::Duration idle_timeout, Task on_closed)
    : loop_(loop),
      sides_{Side{std::move(client.socket)}, Side{std::move(server.socket)}},
      idle_timeout_(idle_timeout),
      active_at_(loop.now()),
      timer_(loop, [this] { on_timer(); }),
      on_closed_(std::move(on_closed)) {
  for (Side& side : sides_) side.socket->set_owner(*this);
  sides_[0].outbox.send(*sides_[0].socket, greeting, server.unread);
  sides_[1].outbox.send(*sides_[1].socket, client.unread);
  timer_.start(0s);
}

void Tunnel::on_socket_ready() {
  auto& [client, server] = sides_;
  const bool intact = copy(client, server) && copy(server, client);
  if (!intact || (client.input_ended && server.input_ended)) std::exchange(on_closed_, nullptr)();
}

bool Tunnel::copy(Side& from, Side& to) {
  for (int turn = 0; turn < copies_per_turn; ++turn) {
    const Outbox::Flush flushed = to.outbox.flush(*to.socket);
    if (flushed != Outbox::Flush::emptied || from.input_ended) return flushed != Outbox::Flush::failed;
    Inbox inbox;
    const Inbox::Fill filled = inbox.fill(*from.socket);
    if (filled == Inbox::Fill::nothing_yet) return true;
    active_at_ = loop_.now();
    to.outbox.send(*to.socket, inbox.bytes());
    if (filled == Inbox::Fill::ended) {
      if (from.socket->failed()) return false;
      from.input_ended = true;
      to.socket->finish_writing();
      idle_timeout_ = std::min(idle_timeout_, closing_time);
      break;
    }
  }
  timer_.start(0s);
  return true;
}

void Tunnel::on_timer() {
  const base::Duration left = active_at_ + idle_timeout_ - loop_.now();
  if (left <= 0s) return std::exchange(on_closed_, nullptr)();
  timer_.start(left);
  on_socket_ready();
}

}  // namespace stockade::net
