#include "backend/postgres/listener.h"

#include <array>

#include "backend/background.h"
#include "backend/postgres/guard.h"
#include "base/digest.h"
#include "base/log.h"
#include "base/random.h"
#include "policy/backoff.h"

namespace stockade::backend::postgres {
namespace {

constexpr policy::Backoff reconnect_backoff{.initial = 200ms, .cap = 5s};
constexpr base::Duration proof_patience = 3s;
// A connection that only listens could die in silence. The heartbeat is a bare Sync, and runs no statement.
constexpr base::Duration heartbeat_interval = 3s;

std::string listen_command(std::string_view channel) {
  std::string command = "listen \"";
  for (const char c : channel) command.append(c == '"' ? 2 : 1, c);
  return command + '"';
}

// Lives on the background loop, from `start` to `stop`.
class Listener : public std::enable_shared_from_this<Listener> {
 public:
  Listener(ListenerSettings settings, std::shared_ptr<Pool> pool, Budget& budget, NotifyHandlers handlers)
      : settings_(std::move(settings)),
        pool_(std::move(pool)),
        lane_(budget.make_lane()),
        handlers_(std::move(handlers)) {}

  void start() {
    timer_.emplace(background_loop(), [this] { on_timer(); });
    open();
  }

  void stop() {
    timer_.reset();
    connection_.reset();
    handlers_ = {};
  }

 private:
  void open() {
    run_blocking([this, self = shared_from_this()] {
      background_loop().post([this, self, handle = connect(settings_.connect)]() mutable {
        if (timer_) handle ? send_listens(std::move(*handle)) : lose(handle.error().message);
      });
    });
  }

  void send_listens(Handle handle) {
    connection_ = std::make_unique<Connection>(std::move(handle));
    connection_->on_lost = [this] { lose("the connection was lost"); };
    connection_->on_notify = [this](std::string_view channel, std::string_view payload) {
      on_notify(channel, payload);
    };
    proof_channel_ = "stockade_" + base::to_hex(base::secure_random_bytes(8));
    for (const std::string& channel : settings_.channels)
      connection_->send({.text = listen_command(channel)});
    connection_->send({.text = listen_command(proof_channel_)});
    run_round([this] { send_proof(); });
  }

  void run_round(std::function<void()> then) {
    connection_->run(proof_patience,
                     {.on_overdue = [this] { set_proven(false); },
                      .on_end =
                          [this, then = std::move(then)](const std::optional<SqlError>& error) {
                            if (!error && connection_->reusable()) return then();
                            lose(error ? error->message : "the server did not answer in time");
                          }});
  }

  // From another connection: a pooler would deliver one that we sent to ourselves, and no others.
  void send_proof() {
    lane_->acquire(
        Priority::live, background_loop(),
        [this, self = shared_from_this(), channel = proof_channel_](Grant grant) {
          if (connection_ && channel == proof_channel_ && !proven_) timer_->start(proof_patience);
          if (!grant) return;
          pool_->acquire(
              [pool = pool_, channel, permit = std::move(*grant)](SqlResult<Connection*> connection) mutable {
                if (!connection) return permit.record(connection.error().outcome);
                send_write_guard(**connection, proof_patience);
                (*connection)->send({.text = "select pg_notify($1, '')"}, std::array{channel.c_str()});
                (*connection)
                    ->run(proof_patience, {.on_end = [pool, sender = *connection,
                                                      permit = std::move(permit)](const auto& error) mutable {
                            permit.record(error ? error->outcome : Outcome::ok);
                            pool->release(sender);
                          }});
              });
        });
  }

  void on_notify(std::string_view channel, std::string_view payload) {
    if (channel != proof_channel_) return handlers_.on_notify(channel, payload);
    failures_ = 0;
    if (!std::exchange(complaint_, {}).empty())
      base::log(base::LogLevel::info, "backend {}: LISTEN works", settings_.backend_name);
    set_proven(true);
    timer_->start(heartbeat_interval);
  }

  void on_timer() {
    if (pool_->closed()) return;
    if (!connection_) return open();
    if (!proven_) {
      return lose(
          "a NOTIFY of our own did not arrive; behind a pooler, set listen_url to the database itself");
    }
    run_round([this] { timer_->start(heartbeat_interval); });
  }

  void lose(const std::string& why) {
    connection_.reset();
    set_proven(false);
    if (std::exchange(complaint_, why) != why) {
      base::log(base::LogLevel::warning, "backend {}: LISTEN does not work: {}", settings_.backend_name, why);
    }
    timer_->start(reconnect_backoff.delay(++failures_, base::thread_random()));
  }

  void set_proven(bool proven) {
    if (std::exchange(proven_, proven) != proven) handlers_.on_listening(proven);
  }

  const ListenerSettings settings_;
  const std::shared_ptr<Pool> pool_;
  const std::shared_ptr<Lane> lane_;
  NotifyHandlers handlers_;
  std::optional<net::Timer> timer_;
  std::unique_ptr<Connection> connection_;
  std::string proof_channel_;
  bool proven_ = false;
  uint64_t failures_ = 0;
  std::string complaint_;
};

class ListenerSubscription final : public Subscription {
 public:
  explicit ListenerSubscription(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {
    background_loop().post([listener = listener_] { listener->start(); });
  }

  ~ListenerSubscription() override {
    background_loop().run_and_wait([this] { listener_->stop(); });
  }

 private:
  const std::shared_ptr<Listener> listener_;
};

}  // namespace

std::unique_ptr<Subscription> listen(ListenerSettings settings, std::shared_ptr<Pool> pool, Budget& budget,
                                     NotifyHandlers handlers) {
  return std::make_unique<ListenerSubscription>(
      std::make_shared<Listener>(std::move(settings), std::move(pool), budget, std::move(handlers)));
}

}  // namespace stockade::backend::postgres
