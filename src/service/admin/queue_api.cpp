#include "service/admin/queue_api.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/json_reader.h"
#include "base/json_writer.h"
#include "service/admin/message_removal.h"
#include "service/admin/queue_json.h"
#include "service/drain/delivery.h"
#include "service/sqs/message_format.h"

namespace stockade::service {
namespace {

using base::JsonWriter;

struct QueueParts {
  Broker& broker;
  std::weak_ptr<DrainApi> drains;
};

// A callback for the broker that answers `call` with an object, whose members `write` adds.
template <class T>
Broker::Done<T> answer_with(AdminCall& call, auto write) {
  return [call = std::move(call), write](queue::Outcome<T> outcome) mutable {
    if (!outcome) return refuse_call(call, outcome.error());
    respond_with_object(call, [&](JsonWriter& json) { write(json, *outcome); });
  };
}

void list_queues(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  if (queue.empty()) return parts.broker.list({}, answer_with<std::vector<QueueInfo>>(call, write_queues));
  const auto write = [](JsonWriter& json, const QueueInfo& info) { write_queues(json, {&info, 1}); };
  parts.broker.describe(queue, answer_with<QueueInfo>(call, write));
}

// What the dashboard lists. `dead_letter_queues` names those of them that take another's dead letters.
void write_largest_queues(JsonWriter& json, std::span<const QueueInfo> queues) {
  constexpr size_t listed = 100;
  json.member("total", queues.size());
  std::vector<size_t> order(queues.size());
  std::ranges::iota(order, 0);
  if (order.size() > listed) {
    std::ranges::partial_sort(order, order.begin() + listed, {}, [&](size_t index) {
      const queue::Statistics& counts = queues[index].statistics;
      return std::pair(UINT64_MAX - counts.available - counts.in_flight - counts.delayed, index);
    });
    order.resize(listed);
  }
  std::unordered_set<std::string_view> targets;
  for (const QueueInfo& info : queues) targets.insert(info.definition.settings.dead_letter);
  std::vector<QueueInfo> largest;
  json.key("dead_letter_queues").begin_array();
  for (const size_t index : order) {
    largest.push_back(queues[index]);
    if (targets.contains(largest.back().definition.name)) json.value(largest.back().definition.name);
  }
  write_queues(json.end_array(), largest);
}

PeekedMessage to_peeked(const queue::Message& message) {
  const queue::Content& content = message.content;
  const std::string_view cause =
      content.cause.empty() ? sqs::find_attribute(content.attributes, drain::cause_attribute) : content.cause;
  return {message.id.text(), message.receipt.sequence, content.body,
          content.group,     message.sent_at,          message.receives,
          message.failures,  content.source_queue,     std::string(cause)};
}

void peek_queue(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  const auto range = read_peek_range(call);
  if (!range) return;
  const auto write = [limit = range->limit, queue, weak_drains = parts.drains](
                         JsonWriter& json, const Broker::Messages& messages) {
    size_t bytes = 0;
    std::vector<PeekedMessage> peeked;
    for (const queue::Message& message : messages) {
      peeked.push_back(to_peeked(message));
      bytes += message.content.body.size() + message.content.attributes.size() + message.content.cause.size();
    }
    if (const auto drains = weak_drains.lock()) drains->add_errors(queue, peeked);
    // The broker counts its own overhead towards the bytes too.
    write_peeked(json, peeked, messages.size() == limit || bytes >= PeekRange::max_bytes / 2);
  };
  parts.broker.peek({queue, range->after, range->limit, PeekRange::max_bytes},
                    answer_with<Broker::Messages>(call, write));
}

void write_sent(JsonWriter& json, const Outcomes<Sent>& outcomes) {
  json.member("sent", std::ranges::count_if(outcomes, [](auto& sent) { return sent && !sent->duplicate; }));
  json.member("duplicates",
              std::ranges::count_if(outcomes, [](auto& sent) { return sent && sent->duplicate; }));
  json.key("refused").begin_array();
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (!outcomes[i])
      json.begin_object().member("index", i).member("error", outcomes[i].error().message).end_object();
  }
  json.end_array();
}

void send_to_queue(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  constexpr size_t max_entries = 10'000;
  base::JsonReader reader;
  const auto entries = reader.read(call.body(), 2, 10 * max_entries);
  if (!entries || entries->type != base::JsonValue::Type::array || entries->children.size() > max_entries)
    return call.refuse(400, R"(send a JSON array of up to 10000 objects like {"body": "..."})");
  SendCall send{queue};
  for (const base::JsonValue& entry : entries->children) {
    const auto text = [&](std::string_view key) {
      return entry[key].type == base::JsonValue::Type::null ? std::string_view() : entry[key].text;
    };
    send.entries.push_back(
        {{.body = text("body"), .group = text("group"), .deduplication_id = text("deduplication_id")}});
  }
  parts.broker.send(send, answer_with<Outcomes<Sent>>(call, write_sent));
}

void start_redrive(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  const auto rate = read_redrive_rate(call);
  if (!rate) return;
  const MoveCall move{queue, call.parameter("to").value_or(""), *rate};
  parts.broker.start_move(move, answer_with<queue::MoveTask>(call, write_move));
}

void cancel_redrive(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  parts.broker.describe(
      queue, [&broker = parts.broker, call = std::move(call)](queue::Outcome<QueueInfo> info) mutable {
        if (!info) return refuse_call(call, info.error());
        const auto& moves = info->definition.moves;
        if (moves.empty() || moves.front().state != queue::MoveTask::State::running)
          return call.refuse(409, "no redrive is running on this queue");
        broker.cancel_move({info->definition.name, moves.front().id},
                           answer_with<queue::MoveTask>(call, write_move));
      });
}

void purge_queue(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  const auto write = [](JsonWriter& json, uint64_t count) { json.member("purged", count); };
  parts.broker.purge(queue, answer_with<uint64_t>(call, write));
}

template <bool IsRemote, bool DeadLetter>
void remove_one_message(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  remove_message(parts.broker, parts.drains, std::move(call), {queue, IsRemote, DeadLetter});
}

using QueueEndpoint = void (*)(const QueueParts&, AdminCall&, const std::string& queue);

template <auto Member>
void call_drain_api(const QueueParts& parts, AdminCall& call, const std::string& queue) {
  if (const auto drains = parts.drains.lock()) (*drains.*Member)(call, queue);
}

// One of our own queues hides a remote queue of the same name, which can still be named by its URL.
void dispatch_queue_call(const QueueParts& parts, AdminCall call, QueueEndpoint own, QueueEndpoint remote) {
  const std::string queue = call.parameter("queue").value_or("");
  if (queue.empty() && own == list_queues) return own(parts, call, queue);
  const auto drains = parts.drains.lock();
  if (remote != nullptr && drains && drains->is_remote_queue(queue)) {
    if (!queue::is_queue_name(queue)) return remote(parts, call, queue);
    return parts.broker.describe(queue, [parts, call = std::move(call), queue, own,
                                         remote](const queue::Outcome<QueueInfo>& info) mutable {
      const bool is_absent = !info && info.error().code == queue::Refusal::no_such_queue;
      (is_absent ? remote : own)(parts, call, queue);
    });
  }
  if (!queue::is_queue_name(queue))
    return call.refuse(400, "a queue's name is 1 to 80 of A-Z, a-z, 0-9, _ and -, and may end in .fifo");
  own(parts, call, queue);
}

}  // namespace

void add_queue_api(Admin& admin, Broker& broker, const std::weak_ptr<DrainApi>& drains) {
  const auto add = [&](std::string_view method, std::string_view path, QueueEndpoint own,
                       QueueEndpoint remote = nullptr) {
    admin.add(method, path, [parts = QueueParts{broker, drains}, own, remote](AdminCall call) {
      dispatch_queue_call(parts, std::move(call), own, remote);
    });
  };
  admin.add("GET", "/api/queues/largest", [&broker](AdminCall call) {
    broker.list({}, answer_with<std::vector<QueueInfo>>(call, write_largest_queues));
  });
  add("GET", "/api/queues", list_queues, call_drain_api<&DrainApi::describe_remote_queue>);
  add("GET", "/api/queues/peek", peek_queue, call_drain_api<&DrainApi::peek_remote_queue>);
  add("POST", "/api/queues/send", send_to_queue);
  add("POST", "/api/queues/redrive", start_redrive, call_drain_api<&DrainApi::start_remote_redrive>);
  add("POST", "/api/queues/redrive/cancel", cancel_redrive, call_drain_api<&DrainApi::cancel_remote_redrive>);
  add("POST", "/api/queues/purge", purge_queue);
  add("POST", "/api/queues/delete", remove_one_message<false, false>, remove_one_message<true, false>);
  add("POST", "/api/queues/dead-letter", remove_one_message<false, true>, remove_one_message<true, true>);
  for (const bool paused : {true, false}) {
    admin.add("POST", paused ? "/api/drains/pause" : "/api/drains/resume", [drains, paused](AdminCall call) {
      if (const auto api = drains.lock()) api->set_paused(call, paused);
    });
  }
}

}  // namespace stockade::service
