#include "service/drain/remote_dead_letters.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace stockade::drain {
namespace {

using RedriveState = queue::MoveTask::State;

constexpr std::chrono::seconds operator_lease = 30s;
constexpr size_t max_peeked_bytes = 4 * base::mib;

}  // namespace

RemoteDeadLetters::RemoteDeadLetters(net::Loop& loop, SqsEndpoint endpoint, const RemoteSettings& settings)
    : loop_(loop),
      settings_(settings),
      queue_(loop, std::move(endpoint), settings),
      next_step_(loop, [this] { receive_step(); }) {}

void RemoteDeadLetters::peek(size_t limit, Done<std::vector<RemoteReceipt>> done) {
  continue_peek({}, limit, std::move(done));
}

void RemoteDeadLetters::continue_peek(std::vector<RemoteReceipt> found, size_t limit,
                                      Done<std::vector<RemoteReceipt>> done) {
  const size_t max_messages = std::min(limit - found.size(), RemoteQueue::max_batch);
  auto on_received = [this, found = std::move(found), limit,
                      done = std::move(done)](base::Result<std::vector<RemoteReceipt>> received) mutable {
    if (!received) {
      return release_messages(found, [done = std::move(done), error = received.error()]() mutable {
        done(std::unexpected(error));
      });
    }
    found.append_range(*received | std::views::as_rvalue);
    size_t byte_count = 0;
    for (const RemoteReceipt& receipt : found) byte_count += receipt.message.body.size();
    if (!received->empty() && found.size() < limit && byte_count < max_peeked_bytes)
      return continue_peek(std::move(found), limit, std::move(done));
    release_messages(found, [done = std::move(done), found]() mutable { done(std::move(found)); });
  };
  queue_.receive(operator_lease, max_messages, std::move(on_received));
}

// If this fails, the messages come back when their leases end.
void RemoteDeadLetters::release_messages(std::span<const RemoteReceipt> receipts, net::Task done) {
  const auto join = std::make_shared<Join>(loop_, lifeline_.guard(std::move(done)));
  for (const auto chunk : receipts | std::views::chunk(RemoteQueue::max_batch)) {
    std::vector<RemoteQueue::Visibility> changes;
    for (const RemoteReceipt& receipt : chunk) changes.push_back({receipt.handle, 0s});
    queue_.change_visibility(changes, [join](const base::Result<>&) {});
  }
}

void RemoteDeadLetters::start_redrive(Redrive redrive, Done<queue::MoveTask> done) {
  is_redriving_ = true;
  redrive_ = std::move(redrive);
  if (redrive_.per_second == 0) redrive_.per_second = queue::MoveTask::default_per_second;
  queue_.describe([this, done = std::move(done)](base::Result<RemoteQueueInfo> info) mutable {
    is_redriving_ = info.has_value();
    if (!info) return done(std::unexpected(info.error()));
    // The count also keeps a message that is dead-lettered again from going round for ever.
    unexamined_count_ = info->available_count;
    task_ = {.total = info->available_count};
    next_step_.start(0s);
    done(*task_);
  });
}

void RemoteDeadLetters::cancel_redrive() {
  if (task_ && task_->state == RedriveState::running) task_->state = RedriveState::cancelled;
  if (is_waiting_for_rate_) next_step_.start(0s);
}

void RemoteDeadLetters::fail_redrive(const base::Error& error) {
  task_->state = RedriveState::failed;
  task_->failure = error.message;
}

void RemoteDeadLetters::receive_step() {
  is_waiting_for_rate_ = false;
  if (task_->state == RedriveState::running && unexamined_count_ == 0) task_->state = RedriveState::completed;
  is_redriving_ = task_->state == RedriveState::running;
  if (!is_redriving_) return;
  const auto max_messages =
      std::min<uint64_t>({RemoteQueue::max_batch, redrive_.per_second, unexamined_count_});
  next_step_at_ = loop_.now() + base::Duration(1s) * static_cast<int64_t>(max_messages) / redrive_.per_second;
  queue_.receive(operator_lease, max_messages, [this](base::Result<std::vector<RemoteReceipt>> received) {
    if (!received) fail_redrive(received.error());
    if (!received || received->empty()) {
      unexamined_count_ = 0;
      return receive_step();
    }
    unexamined_count_ -= std::min<uint64_t>(unexamined_count_, received->size());
    copy_messages(std::move(*received));
  });
}

void RemoteDeadLetters::copy_messages(std::vector<RemoteReceipt> receipts) {
  std::erase_if(receipts, [&](const RemoteReceipt& receipt) {
    const std::string& source = receipt.message.source_queue;
    return redrive_.skips_other_sources && !source.empty() &&
           source != get_queue_name(redrive_.destination_url);
  });
  const auto join = std::make_shared<Join>(loop_, lifeline_.guard([this] { finish_step(); }));
  if (queue::is_fifo_name(settings_.url)) return copy_in_order(std::move(receipts), join);
  for (RemoteReceipt& receipt : receipts) copy_in_order({std::move(receipt)}, join);
}

void RemoteDeadLetters::copy_in_order(std::vector<RemoteReceipt> receipts,
                                      const std::shared_ptr<Join>& join) {
  if (receipts.empty()) return;
  auto message = std::make_shared<const RemoteMessage>(std::move(receipts.front().message));
  queue_.send_copy(redrive_.destination_url, std::move(message), {},
                   [this, receipts = std::move(receipts), join](const base::Result<>& sent) mutable {
                     if (!sent) {
                       fail_redrive(sent.error());
                       return release_messages(receipts, [join] {});
                     }
                     copied_handles_.push_back(std::move(receipts.front().handle));
                     receipts.erase(receipts.begin());
                     copy_in_order(std::move(receipts), join);
                   });
}

void RemoteDeadLetters::finish_step() {
  auto schedule_next = [this](const base::Result<>& deleted) {
    if (!deleted) fail_redrive(deleted.error());
    is_waiting_for_rate_ = task_->state == RedriveState::running && unexamined_count_ > 0;
    next_step_.start(is_waiting_for_rate_ ? std::max<base::Duration>(next_step_at_ - loop_.now(), 0s) : 0s);
  };
  if (copied_handles_.empty()) return schedule_next({});
  task_->moved += copied_handles_.size();
  queue_.remove(std::exchange(copied_handles_, {}), std::move(schedule_next));
}

}  // namespace stockade::drain
