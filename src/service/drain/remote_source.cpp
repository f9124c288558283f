#include "service/drain/remote_source.h"

#include <algorithm>
#include <array>
#include <future>
#include <unordered_set>

#include "base/random.h"
#include "queue/definition.h"
#include "service/drain/holding.h"

namespace stockade::drain {
namespace {

class RemoteSource final : public Source {
 public:
  RemoteSource(net::Loop& loop, SqsEndpoint endpoint, const DrainSettings& settings)
      : loop_(loop),
        settings_(settings),
        holding_(settings.fifo()),
        queue_(loop, std::move(endpoint), *settings.remote),
        wake_(loop, [this] { review(); }),
        upkeep_(loop, [this] { keep_up(); }) {
    keep_up();
  }

  void when_ready(size_t batch_size, size_t room, net::Task ready) override {
    demand_ = {batch_size, room, std::move(ready)};
    wake_.start(0s);
  }

  void stop_receiving() override { demand_ = {}; }

  void take(size_t most, std::move_only_function<void(Batch)> done) override {
    Batch batch;
    size_t bytes = 0;
    for (Holding::Entry* entry : holding_.ready(most, loop_.now())) {
      holding_.take(*entry);
      ++entry->attempts;
      batch.push_back(make_delivery(*entry));
      bytes += batch.back().body.size();
      if (bytes > max_held_bytes / 4) break;
    }
    loop_.post(lifeline_.guard(
        [done = std::move(done), batch = std::move(batch)]() mutable { done(std::move(batch)); }));
  }

  void settle(const Batch& batch, std::vector<Disposition> settlements, net::Task done) override {
    const auto join = std::make_shared<Join>(loop_, lifeline_.guard(std::move(done)));
    std::vector<std::string> removals;
    std::vector<RemoteQueue::Visibility> releases;
    for (size_t i = 0; i < batch.size(); ++i) {
      const std::string& id = batch[i].id;
      Disposition& settlement = settlements[i];
      if (settlement.action == Disposition::retry) {
        if (failures_.size() >= max_remembered) failures_.clear();
        failures_[id] = batch[i].failures + 1;
      }
      if (settlement.action == Disposition::remove) {
        removals.push_back(let_go(id));
      } else if (settlement.action == Disposition::dead_letter) {
        dead_letter(id, std::move(settlement.cause), join);
      } else if (settlement.action == Disposition::retry && !is_worth_keeping(settlement.delay)) {
        const auto delay = std::chrono::round<std::chrono::seconds>(settlement.delay);
        releases.push_back({holding_.at(id).handle, std::min<std::chrono::seconds>(delay, 6h)});
        holding_.erase(id);
      } else {
        keep(id, settlement.delay);
      }
    }
    in_batches<std::string>(removals, [&](auto some) { remove({{some.begin(), some.end()}, join}); });
    change_visibility(releases, join);
    wake_.start(0s);
  }

  void hand_back(net::Task done) override {
    closed_ = true;
    std::vector<RemoteQueue::Visibility> releases;
    for (Holding::Entry& entry : holding_.entries()) releases.push_back({std::move(entry.handle), 0s});
    holding_ = Holding(false);
    change_visibility(releases, std::make_shared<Join>(loop_, lifeline_.guard(std::move(done))));
  }

  const SourceStatus& status() const override { return status_; }

  Batch peek_held(queue::Sequence after, size_t limit) override {
    Batch held;
    for (const Holding::Entry& entry : holding_.entries()) {
      if (entry.get_arrival() > after && held.size() < limit) held.push_back(make_delivery(entry));
    }
    return held;
  }

  Removal remove_held(const std::string& id, const std::optional<std::string>& cause, Removed done) override {
    if (!holding_.contains(id)) return Removal::not_held;
    if (!holding_.take_by_id(id)) return Removal::being_delivered;
    auto delete_original = [this, id, done = std::move(done)](base::Result<> copied) mutable {
      if (closed_) return done(base::fail("the drain has stopped"));
      wake_.start(0s);
      if (copied) return queue_.remove(std::array{let_go(id)}, std::move(done));
      keep(id, 0s);
      done(std::move(copied));
    };
    if (cause) {
      queue_.send_dead_letter(holding_.at(id).message, *cause, std::move(delete_original));
    } else {
      delete_original({});
    }
    return Removal::started;
  }

 private:
  static constexpr size_t max_receivers = 32;
  static constexpr size_t max_held = 20'000;
  static constexpr size_t max_held_bytes = 64 * base::mib;
  static constexpr size_t max_remembered = 100'000;
  static constexpr base::Duration longest_gathering = 50ms;
  static constexpr policy::Backoff trouble_backoff{200ms, 10s};

  enum Activity { receiving, deleting, dead_lettering, renewing, activities };

  struct Demand {
    size_t batch_size = 0;
    size_t room = 0;
    net::Task ready;
    std::optional<base::Instant> gather_until;
  };

  struct Deletion {
    std::vector<std::string> handles;
    std::shared_ptr<Join> join;
    int attempt = 1;
  };

  template <class T>
  static void in_batches(std::span<const T> all, const auto& call) {
    for (size_t i = 0; i < all.size(); i += RemoteQueue::max_batch)
      call(all.subspan(i, std::min(RemoteQueue::max_batch, all.size() - i)));
  }

  Delivery make_delivery(const Holding::Entry& entry) const {
    const RemoteMessage& message = *entry.message;
    const auto failures = failures_.find(message.id);
    return {.id = message.id,
            .body = message.body,
            .group = message.group,
            .sent_at = message.sent_at,
            .attempts = entry.attempts,
            .failures = failures == failures_.end() ? 0 : failures->second,
            .receipt = {.sequence = entry.get_arrival()},
            .original_id = message.original_id,
            .storage = entry.message};
  }

  // Each kind of call has a problem of its own, since one may be forbidden while the others work.
  template <class T>
  bool note(Activity activity, const base::Result<T>& result) {
    constexpr std::array<std::string_view, activities> verbs{"receive from", "delete from",
                                                             "dead-letter from", "extend leases on"};
    problems_[activity] =
        result ? ""
               : fmt::format("cannot {} {}: {}", verbs[activity], settings_.queue, result.error().message);
    status_.problem = *std::ranges::max_element(problems_, {}, [](auto& text) { return !text.empty(); });
    return result.has_value();
  }

  void review() {
    if (!demand_.ready) return;
    const base::Instant now = loop_.now();
    const size_t ready = holding_.ready(std::max(demand_.room, demand_.batch_size), now).size();
    if (now >= next_receive_) receive_more(ready);
    if (ready > 0 && !demand_.gather_until) demand_.gather_until = now + longest_gathering;
    const bool more_coming = backlog_ && receiving_ > 0 && now < demand_.gather_until;
    if (ready >= demand_.batch_size || (ready > 0 && !more_coming)) return std::exchange(demand_, {}).ready();
    if (ready > 0) return wake_.start(*demand_.gather_until - now);

    std::optional<base::Instant> next = holding_.next_due();
    if (next_receive_ > now) next = std::min(next.value_or(next_receive_), next_receive_);
    if (next) wake_.start(*next - now);
  }

  void receive_more(size_t ready) {
    if (!described_) return describe();
    const size_t room = holding_.size() == 0 ? std::max<size_t>(demand_.room, 1) : demand_.room;
    while (receiving_ < receivers_ && ready + receiving_ * RemoteQueue::max_batch < room &&
           holding_.size() < max_held && holding_.bytes() + receiving_ * receive_bytes_ < max_held_bytes) {
      ++receiving_;
      queue_.receive(lease_, RemoteQueue::max_batch,
                     [this, asked_at = loop_.now()](base::Result<std::vector<RemoteReceipt>> got) {
                       --receiving_;
                       take_in(std::move(got), asked_at);
                       review();
                     });
    }
  }

  // A backlog calls for more receivers, and an idle queue for one.
  void take_in(base::Result<std::vector<RemoteReceipt>> got, base::Instant asked_at) {
    backlog_ = got && got->size() == RemoteQueue::max_batch;
    const bool found = got && !got->empty();
    receivers_ = found ? std::min(receivers_ + (backlog_ ? 1 : 0), max_receivers) : 1;
    if (!note(receiving, got)) return back_off();
    troubles_ = 0;
    // A server that ignores the wait is not to be polled in a tight loop.
    if (!found) next_receive_ = asked_at + 200ms;
    const size_t bytes_before = holding_.bytes();
    for (RemoteReceipt& receipt : *got) {
      if (copied_.contains(receipt.message.id)) {
        remove({{std::move(receipt.handle)}});
      } else {
        holding_.add(std::move(receipt), loop_.now() + base::Duration(lease_) / 3);
      }
    }
    receive_bytes_ = std::max(holding_.bytes() - bytes_before, receive_bytes_ - receive_bytes_ / 16);
    if (closed_) hand_back([] {});
  }

  void back_off() {
    if (loop_.now() < next_receive_) return;
    next_receive_ = loop_.now() + 100ms + trouble_backoff.delay(++troubles_, base::thread_random());
  }

  void describe() {
    if (receiving_ > 0) return;
    ++receiving_;
    queue_.describe([this](base::Result<RemoteQueueInfo> info) {
      --receiving_;
      described_ = note(receiving, info);
      if (described_) {
        lease_ = std::clamp<std::chrono::seconds>(info->visibility_timeout, 3s, 30s);
        status_.max_receives = settings_.remote->max_receives.value_or(info->max_receives.value_or(5));
        status_.dead_letter_url = queue_.dead_letter_url();
        // The URL alone is not enough: on loopback, it names a different queue on each machine.
        status_.identity = fmt::format("{} {}", settings_.remote->url, info->created_at.count());
      } else {
        back_off();
      }
      review();
    });
  }

  void keep_up() {
    upkeep_.start(250ms);
    // Not left to the first receive: an operator can read dead letters while the sink is down.
    if (!described_ && !closed_ && loop_.now() >= next_receive_) describe();
    for (Deletion& removal : std::exchange(failed_removals_, {})) remove(std::move(removal));
    if (holding_.size() == 0) note(renewing, base::Result<>());
    // A server that hangs is not sent renewals faster than they time out.
    if (renewing_ < 2) renew();
  }

  void renew() {
    std::vector<RemoteQueue::Visibility> renewals;
    for (Holding::Entry& entry : holding_.entries()) {
      if (entry.renew_at > loop_.now()) continue;
      entry.renew_at = loop_.now() + base::Duration(lease_) / 3;
      renewals.push_back({entry.handle, lease_});
    }
    if (renewals.empty()) return;
    ++renewing_;
    change_visibility(renewals, std::make_shared<Join>(loop_, lifeline_.guard([this] { --renewing_; })));
  }

  void change_visibility(const std::vector<RemoteQueue::Visibility>& changes,
                         const std::shared_ptr<Join>& join) {
    in_batches<RemoteQueue::Visibility>(changes, [&](auto some) {
      queue_.change_visibility(some,
                               [this, join](const base::Result<>& changed) { note(renewing, changed); });
    });
  }

  // A server that is throttling is not asked again at once. After the last attempt the messages come back
  // when their leases end.
  void remove(Deletion removal) {
    const std::vector<std::string> handles = removal.handles;
    queue_.remove(handles, [this, removal = std::move(removal)](const base::Result<>& removed) mutable {
      if (!note(deleting, removed) && removal.attempt++ < 3) failed_removals_.push_back(std::move(removal));
    });
  }

  // The copy is safe before the original goes.
  void dead_letter(const std::string& id, std::string cause, const std::shared_ptr<Join>& join) {
    queue_.send_dead_letter(holding_.at(id).message, std::move(cause),
                            [this, id, join](const base::Result<>& sent) {
                              if (note(dead_lettering, sent)) {
                                if (copied_.size() >= max_remembered) copied_.clear();
                                copied_.insert(id);
                                remove({{let_go(id)}, join});
                              } else {
                                keep(id, base::thread_random().between(2s, 10s));
                              }
                              review();
                            });
  }

  // A FIFO message stays, to hold back those of its group that have been received.
  bool is_worth_keeping(base::Duration delay) const {
    return settings_.fifo() || (delay < lease_ && holding_.size() < max_held / 2);
  }

  void keep(const std::string& id, base::Duration delay) {
    holding_.rest(holding_.at(id), loop_.now() + delay);
  }

  std::string let_go(const std::string& id) {
    std::string handle = std::move(holding_.at(id).handle);
    holding_.erase(id);
    if (!failures_.empty()) failures_.erase(id);
    return handle;
  }

  net::Loop& loop_;
  const DrainSettings settings_;
  SourceStatus status_;
  std::array<std::string, activities> problems_;
  Holding holding_;
  std::unordered_map<std::string, uint32_t> failures_;  // By id. Forgetting one gives it more attempts.
  std::unordered_set<std::string> copied_;  // Dead letters' ids, in case an original outlives its delete.
  std::vector<Deletion> failed_removals_;
  Demand demand_;
  std::chrono::seconds lease_ = 30s;
  bool described_ = false;
  bool backlog_ = false;
  bool closed_ = false;
  size_t receivers_ = 1;
  size_t receiving_ = 0;
  size_t receive_bytes_ = 0;  // What a receive may be expected to bring.
  size_t renewing_ = 0;
  uint64_t troubles_ = 0;
  base::Instant next_receive_;
  RemoteQueue queue_;
  net::Timer wake_;
  net::Timer upkeep_;
  Lifeline lifeline_;
};

std::string describe_for_check(const RemoteQueueInfo& info, std::string_view dead_letter_url) {
  const std::string policy = info.max_receives ? fmt::format("redrive policy: to {} after {} receives",
                                                             info.dead_letter_arn, *info.max_receives)
                                               : "no redrive policy";
  const std::string retention = info.retention == 0s
                                    ? "no limit on retention"
                                    : fmt::format("retention {}: an outage longer than that loses messages",
                                                  base::format_duration(info.retention));
  return base::printable(fmt::format("{}; dead letters go to {}; {}", policy, dead_letter_url, retention));
}

}  // namespace

std::unique_ptr<Source> make_remote_source(net::Loop& loop, SqsEndpoint endpoint,
                                           const DrainSettings& settings) {
  return std::make_unique<RemoteSource>(loop, std::move(endpoint), settings);
}

base::Result<std::string> check_remote_source(const RemoteSettings& settings) {
  auto endpoint = SqsEndpoint::make(settings);
  if (!endpoint) return std::unexpected(endpoint.error());
  std::promise<base::Result<RemoteQueueInfo>> promised;
  net::Loop loop("check");
  std::optional<RemoteQueue> queue;
  loop.run_and_wait([&] {
    queue.emplace(loop, std::move(*endpoint), settings);
    queue->describe([&](base::Result<RemoteQueueInfo> info) { promised.set_value(std::move(info)); });
  });
  const auto info = promised.get_future().get();
  const std::string dead_letter_url = queue->dead_letter_url();
  loop.run_and_wait([&] { queue.reset(); });
  if (!info) return std::unexpected(info.error());
  const std::string_view name = get_queue_name(dead_letter_url);
  if (!queue::is_queue_name(name)) {
    return base::fail(
        "the dead-letter queue's name, {}, would pass SQS's limit of 80 characters; set dead_letter",
        base::printable(name));
  }
  return describe_for_check(*info, dead_letter_url);
}

}  // namespace stockade::drain
