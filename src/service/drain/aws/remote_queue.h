#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "service/drain/aws/sqs_client.h"

namespace stockade::drain {

struct RemoteMessage {
  std::string id;
  std::string body;
  std::string group;
  std::string attributes;  // A JSON object, or empty.
  base::WallTime sent_at;
  std::string trace_header;
  std::string source_queue;  // The name of the queue whose redrive policy moved it here, if any.
  std::string original_id;   // Equal to `id`, unless this is a copy that `send_copy` made.
};

struct RemoteReceipt {
  RemoteMessage message;
  std::string handle;
};

struct RemoteQueueInfo {
  std::chrono::seconds visibility_timeout = 30s;
  std::chrono::seconds retention{};
  // From the redrive policy.
  std::string dead_letter_arn;
  std::optional<uint32_t> max_receives;
  uint64_t available_count = 0;
  uint64_t in_flight_count = 0;
  std::chrono::seconds created_at{};  // Since the Unix epoch.
};

inline std::string_view get_queue_name(std::string_view url) { return url.substr(url.rfind('/') + 1); }

// The calls that a drain makes of one remote queue. Same threading rules as SqsClient.
class RemoteQueue {
 public:
  template <class T = void>
  using Done = std::move_only_function<void(base::Result<T>)>;
  struct Visibility {
    std::string handle;
    std::chrono::seconds timeout;
  };
  static constexpr size_t max_batch = 10;

  RemoteQueue(net::Loop& loop, SqsEndpoint endpoint, const RemoteSettings& settings);

  void describe(Done<RemoteQueueInfo> done);
  void receive(std::chrono::seconds lease, size_t max_messages, Done<std::vector<RemoteReceipt>> done);
  // Up to `max_batch` of each.
  void remove(std::span<const std::string> handles, Done<> done);
  void change_visibility(std::span<const Visibility> changes, Done<> done);

  // Once `describe` has answered.
  const std::string& dead_letter_url() const { return dead_letter_url_; }
  // Sends a copy. A dead-letter queue of the default name is created if it is missing.
  void send_dead_letter(std::shared_ptr<const RemoteMessage> message, std::string cause, Done<> done) {
    send_copy(dead_letter_url_, std::move(message), std::move(cause), std::move(done));
  }
  // To any queue on the same server. An empty `cause` removes the one that the message carries.
  void send_copy(const std::string& url, std::shared_ptr<const RemoteMessage> message, std::string cause,
                 Done<> done);

 private:
  std::string request(const auto& add_members) const;
  void choose_dead_letter(std::string_view policy_arn);
  void create_dead_letter_queue(Done<> done);

  const RemoteSettings settings_;
  const bool fifo_;
  std::string dead_letter_url_;
  bool dead_letter_is_default_ = false;
  // The queue's encryption attributes, which a dead-letter queue that is created takes too.
  std::map<std::string_view, std::string> encryption_;
  SqsClient client_;
};

}  // namespace stockade::drain
