#include "backend/postgres/pool.h"

#include <algorithm>

#include "backend/background.h"
#include "backend/postgres/errors.h"
#include "base/log.h"
#include "base/random.h"
#include "base/text.h"

namespace stockade::backend::postgres {
namespace {

// A new connection costs the server a process and its caches.
constexpr size_t most_opening_at_once = 3;

std::unexpected<SqlError> pool_closed() { return std::unexpected(lost_error("the server is shutting down")); }

}  // namespace

std::shared_ptr<Pool> Pool::make(const BackendSettings& settings, std::shared_ptr<Budget> budget) {
  return {new Pool(settings, std::move(budget)),
          [](Pool* pool) { background_loop().post([owned = std::unique_ptr<Pool>(pool)] {}); }};
}

Pool::Pool(const BackendSettings& settings, std::shared_ptr<Budget> budget)
    : name_(settings.name),
      connect_{
          .url = settings.urls.front(), .ca_file = settings.tls.ca_file, .timeout = settings.connect_timeout},
      lifetime_(settings.connection_lifetime),
      budget_(std::move(budget)) {}

void Pool::acquire(Callback done) {
  if (closed_) return done(pool_closed());
  if (idle_.empty()) {
    waiting_.push_back(std::move(done));
    return grow();
  }
  Connection* connection = idle_.back();
  idle_.pop_back();
  connection->on_lost = nullptr;
  done(connection);
}

void Pool::release(Connection* connection) {
  if (closed_ || members_.size() > ceiling() || base::now() >= members_.at(connection).retires)
    return drop(connection);
  if (!connection->reusable() || connection->retiring()) {
    hold_off(0ms, 50ms);
    return drop(connection);
  }
  if (!connection->in_transaction()) return lend_or_keep(connection);
  connection->send({.text = "rollback"});
  connection->run(connect_.timeout, {.on_end = [self = shared_from_this(), connection](const auto& error) {
                    error ? self->drop(connection) : self->release(connection);
                  }});
}

void Pool::lend_or_keep(Connection* connection) {
  if (!waiting_.empty()) {
    Callback done = std::move(waiting_.front());
    waiting_.pop_front();
    return done(connection);
  }
  idle_.push_back(connection);
  connection->on_lost = [this, connection] {
    hold_off(0ms, 50ms);
    drop(connection);
  };
}

void Pool::drop(Connection* connection) {
  std::erase(idle_, connection);
  members_.erase(connection);
  open_count_ = members_.size();
  grow();
}

// When a server restarts, all of its clients notice at the same moment.
void Pool::hold_off(base::Duration least, base::Duration most) {
  troubled_ = true;
  if (!hold_off_) hold_off_.emplace(background_loop(), [this] { grow(); });
  if (!hold_off_->pending()) hold_off_->start(base::thread_random().between(least, most));
}

void Pool::grow() {
  if (closed_ || (hold_off_ && hold_off_->pending())) return;
  const size_t at_once = std::min(waiting_.size(), troubled_ ? 1 : most_opening_at_once);
  while (opening_ < at_once && members_.size() + opening_ - greeting_ < ceiling()) open();
}

void Pool::open() {
  ++opening_;
  ++connects_;
  run_blocking([self = shared_from_this()] {
    background_loop().post([self, handle = connect(self->connect_)]() mutable {
      if (self->closed_) return;
      handle ? self->greet(std::move(*handle)) : self->on_open_failed(handle.error());
    });
  });
}

// A pooler accepts us whether or not its database is up, so only an answer shows that a connection works.
void Pool::greet(Handle handle) {
  auto owned = std::make_unique<Connection>(std::move(handle));
  Connection* connection = owned.get();
  const base::Instant sent = base::now();
  members_[connection] = {std::move(owned),
                          sent + base::thread_random().between(lifetime_ * 3 / 4, lifetime_)};
  ++greeting_;
  connection->send({.text = "select pg_catalog.pg_backend_pid()"});
  connection->run(
      connect_.timeout,
      {.on_result =
           [connection](size_t, ResultHandle result) {
             connection->learn_server_process(
                 base::parse_number<int>(PQgetvalue(result.get(), 0, 0)).value_or(-1));
           },
       .on_end =
           [this, self = shared_from_this(), connection, sent](const std::optional<SqlError>& error) {
             --greeting_;
             if (error) {
               members_.erase(connection);
               return on_open_failed(connect_error(error->message));
             }
             note_round_trip(base::now() - sent);
             on_opened(connection);
           }});
}

void Pool::on_opened(Connection* connection) {
  --opening_;
  troubled_ = false;
  open_count_ = members_.size();
  if (std::exchange(down_, false)) base::log(base::LogLevel::info, "backend {} is reachable again", name_);
  if (!retirement_) {
    retirement_.emplace(background_loop(), [this] { retire_idle(); });
    retirement_->start(lifetime_ / 16);
  }
  release(connection);
  grow();
}

void Pool::on_open_failed(const SqlError& error) {
  --opening_;
  ++failed_connects_;
  if (closed_) return;
  if (!std::exchange(down_, true)) base::log(base::LogLevel::warning, "backend {}: {}", name_, error.message);
  // The server may only be out of slots. Then those who wait are served by the connections that we have.
  if (members_.size() > greeting_) return hold_off(500ms, 1s);
  hold_off(0ms, 50ms);
  if (opening_ > 0) return;
  for (Callback& done : std::exchange(waiting_, {})) done(std::unexpected(error));
}

void Pool::retire_idle() {
  for (Connection* connection : std::vector(idle_)) {
    if (base::now() >= members_.at(connection).retires) drop(connection);
  }
  retirement_->start(lifetime_ / 16);
}

void Pool::close() {
  closed_ = true;
  for (Callback& done : std::exchange(waiting_, {})) done(pool_closed());
  std::vector<const Connection*> connections;
  connections.reserve(members_.size());
  for (const auto& member : members_) connections.push_back(member.first);
  for (const Connection* connection : connections) {
    if (const auto found = members_.find(connection); found != members_.end())
      found->second.connection->abort();
  }
  silenced_ = true;
}

void Pool::report(base::MetricGroup& group) const {
  group.gauge("connections", "Connections open now.", static_cast<double>(open_count_))
      .counter("connects", "Attempts to open a connection.", connects_)
      .counter("failed_connects", "Attempts to open a connection that failed.", failed_connects_);
}

}  // namespace stockade::backend::postgres
