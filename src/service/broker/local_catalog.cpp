// Making, changing and listing queues.

#include "service/broker/local_broker.h"

namespace stockade::service {

queue::Definition new_definition(std::string name, queue::QueueSettings settings, queue::Labels tags) {
  const base::WallTime now = base::wall_now();
  return {std::move(name), base::secure_seed(), now, now, std::move(settings), std::move(tags)};
}

HostedQueue& LocalBroker::add_queue(std::string name, queue::QueueSettings settings, queue::Labels tags) {
  queue::Definition definition = new_definition(name, std::move(settings), std::move(tags));
  HostedQueue& hosted =
      *(queues_[std::move(name)] = std::make_shared<HostedQueue>(definition, base::secure_seed()));
  redefine(hosted, std::move(definition));
  return hosted;
}

void LocalBroker::redefine(HostedQueue& hosted, queue::Definition definition) {
  const base::WallTime now = base::wall_now();
  if (definition.settings != hosted.queue.settings()) definition.modified_at = now;
  hosted.queue.save_definition(std::move(definition));
  hosted.queue.advance(now);
  after_change(hosted);
  wake_storage();
}

// Takes the queue out of service. Reads in progress keep it alive, and find it gone.
void LocalBroker::retire(HostedQueue& hosted, const queue::Refusal& reason) {
  hosted.gone = true;
  waits_.refuse_all(hosted.waiting, reason);
  wakes_.erase({hosted.wake_at, &hosted});
  stored_bytes_ -= hosted.counted_bytes;
  stored_messages_ -= hosted.counted_messages;
  queues_.erase(queues_.find(hosted.name()));
}

void LocalBroker::begin_hosting(const HostedQueues& queues) {
  const auto declared = settings_.declared();
  queues_.insert_range(queues);
  // First, so that a retention which the file has lengthened takes nothing.
  for (const auto& [name, hosted] : queues) apply_declaration(*hosted, declared);
  // Any queue may have been waiting for one of these.
  for (const auto& [name, hosted] : queues_) {
    after_change(*hosted);
    if (hosted->queue.definition().is_moving()) schedule_wake(*hosted, base::wall_now());
  }
}

void LocalBroker::declare_queues() {
  const auto declared = settings_.declared();
  for (const auto& [name, settings] : declared) {
    if (!is_member() && !queues_.contains(name)) add_queue(name, settings, {});
  }
  for (const auto& [name, hosted] : queues_) apply_declaration(*hosted, declared);
}

// The file's settings replace a queue's only when the file has changed, so that what is set through the API
// lasts through a restart.
void LocalBroker::apply_declaration(HostedQueue& hosted,
                                    const std::map<std::string, queue::QueueSettings>& declared) {
  const auto found = declared.find(hosted.name());
  const auto wanted = found == declared.end() ? std::nullopt : std::optional(found->second);
  if (hosted.queue.definition().declared == wanted) return;
  queue::Definition definition = hosted.queue.definition();
  const std::optional<queue::QueueSettings> previous = std::exchange(definition.declared, wanted);
  queue::QueueSettings& current = definition.settings;
  const queue::Labels attributes = std::exchange(current.attributes, {});
  if (wanted && settings_.queues.contains(hosted.name())) {
    // A drain alone states no settings, so it leaves whatever was set through the API.
    if (!settings_.implicit_queues.contains(hosted.name()) || current == previous) current = *wanted;
    if (current.dead_letter.empty()) current.dead_letter = wanted->dead_letter;
  } else if (wanted && std::ranges::any_of(settings_.queues, [&](const auto& source) {
               return source.second.dead_letter == hosted.name() &&
                      !settings_.implicit_queues.contains(source.first);
             })) {
    current.retention.reset();
  }
  current.attributes = attributes;
  redefine(hosted, std::move(definition));
}

base::Result<> LocalBroker::check(const BrokerSettings& settings) const {
  const Lock lock(mutex_);
  if (settings.store.url != settings_.store.url) return base::fail("[store] changing url takes a restart");
  return check_broker_settings(settings);
}

void LocalBroker::apply(const BrokerSettings& settings) {
  const Lock lock(mutex_);
  settings_ = settings;
  bodies_.set_cache_bytes(settings.store.cache_bytes);
  if (!failure_) declare_queues();
}

// A description waits for any commit in progress, so that it never shows a change that a crash could undo.
void LocalBroker::describe(const std::string& queue, Done<QueueInfo> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(queue, reply);
  if (hosted == nullptr) return;
  after_change(*hosted);
  give_after_commit(reply, QueueInfo{hosted->queue.definition(), hosted->queue.statistics()});
}

void LocalBroker::list(const ListCall& call, Done<std::vector<QueueInfo>> done) {
  auto reply = reply_to(std::move(done));
  std::vector<QueueInfo> found;
  const Lock lock(mutex_);
  const base::WallTime now = base::wall_now();
  for (auto at = call.after < call.prefix ? queues_.lower_bound(call.prefix)
                                          : queues_.upper_bound(call.after);
       at != queues_.end() && at->first.starts_with(call.prefix) && found.size() < call.limit; ++at) {
    queue::Queue& queue = at->second->queue;
    if (!call.dead_letter.empty() && queue.settings().dead_letter != call.dead_letter) continue;
    queue.advance(now);
    found.push_back({queue.definition(), queue.statistics()});
  }
  give_after_commit(reply, std::move(found));
}

void LocalBroker::create(CreateCall call, Done<QueueInfo> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  if (failure_) return reply.give(std::unexpected(*failure_));
  HostedQueue* hosted = find(call.queue);
  if (hosted == nullptr) {
    if (auto sound = check_queue(call.queue, call.settings); !sound) {
      return reply.give(queue::refuse(queue::Refusal::invalid, sound.error().message));
    }
    if (queues_.size() >= settings_.store.max_queues) {
      return reply.give(queue::refuse(queue::Refusal::store_full, "the queue store has reached max_queues"));
    }
    hosted = &add_queue(std::move(call.queue), std::move(call.settings), std::move(call.tags));
  }
  give_after_commit(reply, QueueInfo{hosted->queue.definition(), hosted->queue.statistics()});
}

void LocalBroker::update(UpdateCall call, Done<> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(call.before.name, reply);
  if (hosted == nullptr) return;
  queue::Definition definition = hosted->queue.definition();
  if (definition.settings != call.before.settings || definition.tags != call.before.tags) {
    return reply.give(queue::refuse(queue::Refusal::conflict, "the queue has changed meanwhile"));
  }
  if (auto sound = check_queue(definition.name, call.settings); !sound) {
    return reply.give(queue::refuse(queue::Refusal::invalid, sound.error().message));
  }
  definition.settings = std::move(call.settings);
  definition.tags = std::move(call.tags);
  redefine(*hosted, std::move(definition));
  give_after_commit(reply, {});
}

void LocalBroker::destroy(const std::string& queue, Done<> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(queue, reply);
  if (hosted == nullptr) return;
  if (hosted->queue.definition().declared) {
    return reply.give(queue::refuse(
        queue::Refusal::conflict, "the queue is declared in the configuration file; remove it there first"));
  }
  hosted->destroyed = true;
  mark_dirty(*hosted);
  retire(*hosted, absence_of(queue));
  give_after_commit(reply, {});
}

}  // namespace stockade::service
