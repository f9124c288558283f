#include "service/drain/local_source.h"

#include <map>

#include "service/drain/callbacks.h"

namespace stockade::drain {
namespace {

using service::ChangeLeaseCall;

class LocalSource final : public Source {
 public:
  LocalSource(net::Loop& loop, service::Broker& broker, std::string queue)
      : loop_(loop),
        broker_(broker),
        queue_(std::move(queue)),
        upkeep_(loop, [this] { keep_up(); }),
        next_watch_(loop, [this] { watch(); }) {
    keep_up();
  }

  ~LocalSource() override { LocalSource::stop_receiving(); }

  void when_ready(size_t /*batch_size*/, size_t /*room*/, net::Task ready) override {
    ready_ = std::move(ready);
    next_watch_.start(status_.problem.empty() ? 0s : retry_pause);
  }

  void stop_receiving() override {
    ready_ = nullptr;
    next_watch_.cancel();
    if (watch_) broker_.stop_waiting(*watch_);
  }

  void take(size_t most, std::move_only_function<void(Batch)> done) override {
    auto on_received = [this, done = std::move(done)](queue::Outcome<service::Broker::Messages> got) mutable {
      done(note(got) ? hold(std::move(*got)) : Batch{});
    };
    broker_.receive(
        {.queue = queue_, .max_messages = most, .visibility_timeout = lease, .wait = 0ms, .managed = true},
        lifeline_.guard(std::move(on_received)));
  }

  void settle(const Batch& batch, std::vector<Disposition> settlements, net::Task done) override {
    held_.erase(batch.front().receipt.sequence);
    service::RemoveCall removals{queue_};
    service::DeadLetterCall dead_letters{queue_};
    ChangeLeaseCall releases{queue_};
    for (size_t i = 0; i < batch.size(); ++i) {
      Disposition& settlement = settlements[i];
      if (settlement.action == Disposition::remove) {
        removals.receipts.push_back(batch[i].receipt);
      } else if (settlement.action == Disposition::dead_letter) {
        dead_letters.entries.push_back({batch[i].receipt, std::move(settlement.cause)});
      } else {
        using enum ChangeLeaseCall::Action;
        releases.entries.push_back({batch[i].receipt,
                                    settlement.action == Disposition::retry ? fail : release,
                                    std::chrono::ceil<queue::Milliseconds>(settlement.delay)});
      }
    }
    // Whatever is refused comes back when its lease ends, and is settled again.
    const auto join = std::make_shared<Join>(loop_, lifeline_.guard(std::move(done)));
    const auto noted = lifeline_.guard([this, join](queue::Outcome<service::Outcomes<>> got) { note(got); });
    if (!removals.receipts.empty()) broker_.remove(removals, noted);
    if (!dead_letters.entries.empty()) broker_.dead_letter(std::move(dead_letters), noted);
    if (!releases.entries.empty()) broker_.change_leases(releases, noted);
  }

  void hand_back(net::Task done) override { loop_.post(lifeline_.guard(std::move(done))); }

  const SourceStatus& status() const override { return status_; }

 private:
  // Short, and renewed while the work lasts, so that messages come back soon after a crash.
  static constexpr queue::Milliseconds lease = 4s;
  static constexpr base::Duration upkeep_interval = 1s;
  static constexpr base::Duration retry_pause = 500ms;

  struct Held {
    base::Instant since;
    ChangeLeaseCall extension;
  };

  template <class T>
  bool note(const queue::Outcome<T>& outcome) {
    status_.problem = outcome ? "" : fmt::format("queue {}: {}", queue_, outcome.error().message);
    return outcome.has_value();
  }

  void watch() {
    if (watch_) return;
    watch_ = broker_.watch({queue_}, lifeline_.guard([this](queue::Outcome<uint64_t> available) {
      watch_.reset();
      const bool found = note(available) && *available > 0;
      if (!ready_) return;
      // A broker that is shutting down ends every watch at once.
      if (!found) return next_watch_.start(available ? 5ms : retry_pause);
      std::exchange(ready_, nullptr)();
    }));
  }

  Batch hold(service::Broker::Messages messages) {
    if (messages.empty()) return {};
    Held& held = held_[messages.front().receipt.sequence] = {loop_.now(), {queue_}};
    Batch batch;
    batch.reserve(messages.size());
    for (queue::Message& message : messages) {
      held.extension.entries.push_back({message.receipt, ChangeLeaseCall::Action::extend, lease});
      batch.push_back({.id = message.id.text(),
                       .body = message.content.body,
                       .group = message.content.group,
                       .sent_at = message.sent_at,
                       .attempts = message.receives,
                       .failures = message.failures,
                       .receipt = message.receipt,
                       .origin = message.origin,
                       .storage = std::move(message.storage)});
    }
    return batch;
  }

  void keep_up() {
    upkeep_.start(upkeep_interval);
    for (const auto& [first, held] : held_) {
      if (loop_.now() - held.since > upkeep_interval / 2) broker_.change_leases(held.extension, [](auto) {});
    }
    broker_.describe(queue_, lifeline_.guard([this](queue::Outcome<service::QueueInfo> info) {
      if (info) status_.max_receives = info->definition.settings.max_receives;
    }));
  }

  net::Loop& loop_;
  service::Broker& broker_;
  const std::string queue_;
  SourceStatus status_;
  net::Task ready_;
  std::optional<service::Broker::WaitId> watch_;
  std::map<queue::Sequence, Held> held_;  // Batches, by their first message.
  net::Timer upkeep_;
  net::Timer next_watch_;
  Lifeline lifeline_;
};

}  // namespace

std::unique_ptr<Source> make_local_source(net::Loop& loop, service::Broker& broker, std::string queue) {
  return std::make_unique<LocalSource>(loop, broker, std::move(queue));
}

}  // namespace stockade::drain
