#include "service/admin/drain_api.h"

#include <algorithm>

#include "base/json_reader.h"
#include "service/drain/drain.h"

namespace stockade::service {
namespace {

bool is_name_or_url(std::string_view queue, std::string_view url) {
  return !url.empty() && (queue == url || queue == drain::get_queue_name(url));
}

bool has_remote_queue(const drain::Drain& drain, std::string_view queue) {
  return drain.settings().remote && is_name_or_url(queue, drain.settings().remote->url);
}

bool has_own_queue(const drain::Drain& drain, std::string_view queue) {
  return !drain.settings().remote && drain.settings().queue == queue;
}

// A callback that responds to `call` with an object, or with 502 if the remote server failed.
template <class T>
drain::RemoteQueue::Done<T> respond_when_done(AdminCall& call, auto write) {
  return [call = std::move(call), write](base::Result<T> result) mutable {
    if (!result) return call.refuse(502, result.error().message);
    respond_with_object(call, [&](base::JsonWriter& json) { write(json, *result); });
  };
}

void write_dead_letters(base::JsonWriter& json, const std::vector<drain::RemoteReceipt>& receipts) {
  base::JsonReader reader;
  std::vector<PeekedMessage> messages;
  for (const auto& [message, handle] : receipts) {
    const base::JsonValue attributes = reader.read(message.attributes).value_or(base::JsonValue{});
    messages.push_back({.id = message.id,
                        .sequence = messages.size() + 1,
                        .body = message.body,
                        .group = message.group,
                        .sent_at = message.sent_at,
                        .source_queue = message.source_queue,
                        .cause = std::string(attributes[drain::cause_attribute]["StringValue"].text)});
  }
  write_peeked(json, messages, false);
}

}  // namespace

void DrainApi::run_after(base::Duration delay, net::Task task) {
  delayed_tasks_.push_back(std::move(task));
  if (delayed_tasks_.size() > 1) return;
  if (!timer_) {
    timer_.emplace(loop_, [this] {
      for (net::Task& due : std::exchange(delayed_tasks_, {})) due();
    });
  }
  timer_->start(delay);
}

void DrainApi::set_paused(AdminCall& call, bool paused) {
  const std::string name = call.parameter("drain").value_or("");
  if (!drains_.set_suspended(name, paused))
    return call.refuse(404,
                       fmt::format("there is no drain named \"{}\"", base::printable(name.substr(0, 100))));
  respond_with_object(call,
                      [&](base::JsonWriter& json) { json.member("drain", name).member("paused", paused); });
}

void DrainApi::add_errors(const std::string& queue, std::span<PeekedMessage> messages) {
  drains_.visit_drains([&](drain::Drain& drain) {
    if (!has_own_queue(drain, queue)) return;
    for (PeekedMessage& message : messages) {
      if (std::string error = drain.get_error(message.id); !error.empty()) message.cause = std::move(error);
    }
  });
}

void DrainApi::forget_message(const std::string& queue, const std::string& id) {
  drains_.visit_drains([&](drain::Drain& drain) {
    if (has_own_queue(drain, queue) || has_remote_queue(drain, queue)) drain.forget_message(id);
  });
}

bool DrainApi::is_remote_queue(const std::string& queue) {
  bool found = false;
  drains_.visit_drains([&](drain::Drain& drain) {
    found |=
        has_remote_queue(drain, queue) || is_name_or_url(queue, drain.get_source().status().dead_letter_url);
  });
  return found;
}

std::vector<DrainApi::DeadLetterSource> DrainApi::find_sources(const std::string& queue) {
  std::vector<DeadLetterSource> sources;
  drains_.visit_drains([&](drain::Drain& drain) {
    const std::string& url = drain.get_source().status().dead_letter_url;
    if (drain.settings().remote && is_name_or_url(queue, url))
      sources.push_back({*drain.settings().remote, url});
  });
  return sources;
}

drain::RemoteDeadLetters* DrainApi::open_dead_letters(AdminCall& call, const std::string& queue) {
  const auto sources = find_sources(queue);
  if (sources.empty()) {
    call.refuse(400, "this is a remote drain's queue; name its dead-letter queue");
    return nullptr;
  }
  const std::string& url = sources.front().dead_letter_url;
  if (std::ranges::count(sources, url, &DeadLetterSource::dead_letter_url) < std::ssize(sources)) {
    call.refuse(409, "several remote dead-letter queues have that name; give the URL");
    return nullptr;
  }
  drain::RemoteSettings settings = sources.front().settings;
  settings.url = url;
  settings.poll_wait = 1s;
  auto& dead_letters = dead_letters_[url];
  if (dead_letters && (dead_letters->is_redriving() || dead_letters->get_settings() == settings))
    return dead_letters.get();
  auto endpoint = drain::SqsEndpoint::make(settings);
  if (!endpoint) {
    call.refuse(502, endpoint.error().message);
    return nullptr;
  }
  dead_letters = std::make_unique<drain::RemoteDeadLetters>(loop_, std::move(*endpoint), settings);
  return dead_letters.get();
}

void DrainApi::describe_remote_queue(AdminCall& call, const std::string& queue) {
  drain::RemoteDeadLetters* dead_letters = open_dead_letters(call, queue);
  if (dead_letters == nullptr) return;
  const auto write = [dead_letters](base::JsonWriter& json, const drain::RemoteQueueInfo& remote) {
    QueueInfo info{.statistics = {.available = remote.available_count, .in_flight = remote.in_flight_count}};
    info.definition.name = drain::get_queue_name(dead_letters->get_settings().url);
    if (const auto& task = dead_letters->get_task()) info.definition.moves = {*task};
    write_queues(json, {&info, 1});
  };
  dead_letters->describe(respond_when_done<drain::RemoteQueueInfo>(call, write));
}

void DrainApi::peek_remote_queue(AdminCall& call, const std::string& queue) {
  const auto range = read_peek_range(call);
  if (!range) return;
  if (find_sources(queue).empty()) return peek_held_messages(call, queue, *range);
  if (range->after > 0)
    return call.refuse(400, "a remote dead-letter queue has no order to page by; raise the limit");
  if (drain::RemoteDeadLetters* dead_letters = open_dead_letters(call, queue))
    dead_letters->peek(range->limit,
                       respond_when_done<std::vector<drain::RemoteReceipt>>(call, write_dead_letters));
}

void DrainApi::peek_held_messages(AdminCall& call, const std::string& queue, const PeekRange& range) {
  drain::Batch held;  // Keeps the views alive.
  std::vector<PeekedMessage> messages;
  drains_.visit_drains([&](drain::Drain& drain) {
    if (!has_remote_queue(drain, queue) || !held.empty()) return;
    held = drain.get_source().peek_held(range.after, range.limit);
    size_t byte_count = 0;
    for (const drain::Delivery& message : held) {
      if (byte_count >= PeekRange::max_bytes) break;
      byte_count += message.body.size();
      messages.push_back({message.id,
                          message.receipt.sequence,
                          message.body,
                          message.group,
                          message.sent_at,
                          message.attempts,
                          message.failures,
                          {},
                          drain.get_error(message.id)});
    }
  });
  const bool may_be_more = held.size() == range.limit || messages.size() < held.size();
  respond_with_object(call, [&](base::JsonWriter& json) { write_peeked(json, messages, may_be_more); });
}

void DrainApi::start_remote_redrive(AdminCall& call, const std::string& queue) {
  const auto rate = read_redrive_rate(call);
  drain::RemoteDeadLetters* dead_letters = rate ? open_dead_letters(call, queue) : nullptr;
  if (dead_letters == nullptr) return;
  if (dead_letters->is_redriving()) return call.refuse(409, "the queue is being redriven already");
  const auto sources = find_sources(queue);
  const auto to = call.parameter("to");
  if (!to && sources.size() != 1)
    return call.refuse(409, "several drains share this dead-letter queue; name the destination with --to");
  const std::string& url = dead_letters->get_settings().url;
  const std::string_view name = drain::get_queue_name(url);
  if (to &&
      (!queue::is_queue_name(*to) || *to == name || queue::is_fifo_name(*to) != queue::is_fifo_name(name)))
    return call.refuse(400, "the destination must be another queue of the same type");
  std::string destination = to ? url.substr(0, url.size() - name.size()) + *to : sources.front().settings.url;
  dead_letters->start_redrive({std::move(destination), !to, *rate},
                              respond_when_done<queue::MoveTask>(call, write_move));
}

void DrainApi::cancel_remote_redrive(AdminCall& call, const std::string& queue) {
  drain::RemoteDeadLetters* dead_letters = open_dead_letters(call, queue);
  if (dead_letters == nullptr) return;
  const auto& task = dead_letters->get_task();
  if (!task || task->state != queue::MoveTask::State::running)
    return call.refuse(409, "no redrive is running on this queue");
  dead_letters->cancel_redrive();
  respond_with_object(call, [&](base::JsonWriter& json) { write_move(json, *task); });
}

void DrainApi::remove_remote_message(const std::string& queue, const std::string& id,
                                     const std::optional<std::string>& cause, Broker::Done<> done) {
  queue::Outcome<> started =
      queue::refuse(queue::Refusal::no_such_message,
                    "no drain holds a message with that id; on a remote queue only those can be removed");
  const auto shared_done = std::make_shared<Broker::Done<>>(std::move(done));
  // Runs on the drains' loop, perhaps after this object is gone. The admin's loop outlives the drains.
  const auto on_removed = [&loop = loop_, shared_done](const base::Result<>& removed) {
    loop.post([shared_done, removed] {
      if (removed) return (*shared_done)({});
      (*shared_done)(queue::refuse(queue::Refusal::unavailable, removed.error().message));
    });
  };
  drains_.visit_drains([&](drain::Drain& drain) {
    if (started || !has_remote_queue(drain, queue)) return;
    const drain::Source::Removal removal = drain.get_source().remove_held(id, cause, on_removed);
    if (removal == drain::Source::Removal::started) started = {};
    if (removal == drain::Source::Removal::being_delivered) started = queue::refuse_while_delivered();
  });
  if (!started) (*shared_done)(std::move(started));
}

}  // namespace stockade::service
