#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/admin/call.h"
#include "service/admin/queue_json.h"
#include "service/drain/drains.h"
#include "service/drain/remote_dead_letters.h"

namespace stockade::service {

// What the admin port asks of the drains: pausing, the errors of waiting messages, and the remote queues,
// which the broker does not know. Made anywhere; used and destroyed on the admin's loop, before `drains`.
class DrainApi {
 public:
  DrainApi(net::Loop& loop, drain::Drains& drains) : loop_(loop), drains_(drains) {}

  // Runs `task` within `delay`, unless this object is destroyed first.
  void run_after(base::Duration delay, net::Task task);

  void set_paused(AdminCall& call, bool paused);

  // Gives each message that a drain of this process is retrying its last error as its cause.
  void add_errors(const std::string& queue, std::span<PeekedMessage> messages);
  void forget_message(const std::string& queue, const std::string& id);

  // Whether `queue` is the name or the URL of a remote drain's queue, or of its dead-letter queue.
  bool is_remote_queue(const std::string& queue);

  // For such a queue. Each responds to `call`.
  void describe_remote_queue(AdminCall& call, const std::string& queue);
  void peek_remote_queue(AdminCall& call, const std::string& queue);
  void start_remote_redrive(AdminCall& call, const std::string& queue);
  void cancel_remote_redrive(AdminCall& call, const std::string& queue);
  // Deletes a message that the drain holds, or dead-letters it with `cause`.
  void remove_remote_message(const std::string& queue, const std::string& id,
                             const std::optional<std::string>& cause, Broker::Done<> done);

 private:
  struct DeadLetterSource {
    drain::RemoteSettings settings;
    std::string dead_letter_url;
  };

  // The remote drains whose dead letters go to `queue`.
  std::vector<DeadLetterSource> find_sources(const std::string& queue);
  // Refuses the call, and returns null, unless `queue` names exactly one remote dead-letter queue.
  drain::RemoteDeadLetters* open_dead_letters(AdminCall& call, const std::string& queue);
  void peek_held_messages(AdminCall& call, const std::string& queue, const PeekRange& range);

  net::Loop& loop_;
  drain::Drains& drains_;
  std::map<std::string, std::unique_ptr<drain::RemoteDeadLetters>> dead_letters_;  // By URL.
  std::vector<net::Task> delayed_tasks_;
  std::optional<net::Timer> timer_;
};

}  // namespace stockade::service
