#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "queue/definition.h"
#include "service/drain/aws/remote_queue.h"

namespace stockade::drain {

// An operator's access to the dead-letter queue of a remote drain. Made, used and destroyed on one loop.
// SQS has no call that reads without receiving, so both a peek and a redrive receive.
class RemoteDeadLetters {
 public:
  template <class T>
  using Done = RemoteQueue::Done<T>;

  // `settings.url` is the dead-letter queue's.
  RemoteDeadLetters(net::Loop& loop, SqsEndpoint endpoint, const RemoteSettings& settings);

  const RemoteSettings& get_settings() const { return settings_; }
  void describe(Done<RemoteQueueInfo> done) { queue_.describe(std::move(done)); }

  // Receives up to `limit` messages, and makes them visible again before it calls `done`.
  void peek(size_t limit, Done<std::vector<RemoteReceipt>> done);

  struct Redrive {
    std::string destination_url;
    // Leaves a message that SQS moved here from another queue than the destination.
    bool skips_other_sources = false;
    uint32_t per_second = 0;  // 0 for the default rate.
  };
  // Moves as many messages as the queue holds now. Each is deleted only once its copy has been accepted.
  void start_redrive(Redrive redrive, Done<queue::MoveTask> done);
  void cancel_redrive();
  // Until the last step of a redrive has ended, even one that was cancelled.
  bool is_redriving() const { return is_redriving_; }
  const std::optional<queue::MoveTask>& get_task() const { return task_; }

 private:
  void continue_peek(std::vector<RemoteReceipt> found, size_t limit, Done<std::vector<RemoteReceipt>> done);
  void release_messages(std::span<const RemoteReceipt> receipts, net::Task done);
  void receive_step();
  void copy_messages(std::vector<RemoteReceipt> receipts);
  void copy_in_order(std::vector<RemoteReceipt> receipts, const std::shared_ptr<Join>& join);
  void finish_step();
  void fail_redrive(const base::Error& error);

  net::Loop& loop_;
  const RemoteSettings settings_;
  RemoteQueue queue_;

  Redrive redrive_;
  std::optional<queue::MoveTask> task_;
  bool is_redriving_ = false;
  bool is_waiting_for_rate_ = false;
  uint64_t unexamined_count_ = 0;
  std::vector<std::string> copied_handles_;
  base::Instant next_step_at_;
  net::Timer next_step_;
  Lifeline lifeline_;
};

}  // namespace stockade::drain
