// Sending, deleting and inspecting messages.

#include "service/broker/local_broker.h"

namespace stockade::service {

LocalBroker::LocalBroker(BrokerSettings settings, std::unique_ptr<journal::Journal> journal)
    : journal_(std::move(journal)),
      settings_(std::move(settings)),
      bodies_(*journal_, settings_.store.cache_bytes,
              [this](const base::Error& error) { note_damage(error); }) {}

base::Result<std::unique_ptr<Broker>> LocalBroker::open(const BrokerSettings& settings,
                                                        std::unique_ptr<journal::Journal> journal) {
  std::unique_ptr<LocalBroker> broker(new LocalBroker(settings, std::move(journal)));
  Lock lock(broker->mutex_);
  if (auto recovered = broker->recover(lock); !recovered) return std::unexpected(recovered.error());
  // The store has proved sound, so the journal may now change it. If it cannot, as on a full disk, the next
  // commit tries again and reports why.
  std::ignore = broker->journal_->commit({});
  broker->start_storage();
  return broker;
}

LocalBroker::~LocalBroker() {
  LocalBroker::begin_shutdown();
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  storage_signal_->notify_one();
  if (storage_thread_.joinable()) storage_thread_.join();
  // Callbacks that are still to run there may call again, and be refused.
  own_loop_.run_and_wait([] {});
  own_loop_.stop();
}

HostedQueue* LocalBroker::find(std::string_view name) {
  const auto found = queues_.find(name);
  if (found == queues_.end() || !has_lease()) return nullptr;
  found->second->queue.advance(base::wall_now());
  return found->second.get();
}

std::string no_such_queue_text(std::string_view name) {
  return fmt::format("there is no queue named \"{}\"", base::printable(name.substr(0, 100)));
}

queue::Refusal LocalBroker::absence_of(std::string_view name) const {
  if (is_member()) return {queue::Refusal::misplaced};
  return failure_.value_or(queue::Refusal{queue::Refusal::no_such_queue, no_such_queue_text(name)});
}

void LocalBroker::mark_dirty(HostedQueue& hosted) {
  if (!std::exchange(hosted.dirty, true)) dirty_.push_back(hosted.shared_from_this());
}

void LocalBroker::after_change(HostedQueue& hosted) {
  serve_waits(hosted);
  if (hosted.queue.has_changes()) mark_dirty(hosted);
  stored_bytes_ +=
      hosted.queue.stored_bytes() - std::exchange(hosted.counted_bytes, hosted.queue.stored_bytes());
  stored_messages_ +=
      hosted.queue.message_count() - std::exchange(hosted.counted_messages, hosted.queue.message_count());
}

queue::Outcome<> LocalBroker::check_room(size_t bytes) {
  const StoreSettings& store = settings_.store;
  const auto full = [this](std::string_view why) {
    ++refused_full_;
    return queue::refuse(queue::Refusal::store_full, fmt::format("the queue store is full: {}", why));
  };
  if (stored_bytes_ + bytes > store.max_bytes) return full("it has reached max_size");
  if (stored_messages_ >= store.max_messages) return full("it has reached max_messages");
  if (space_.free_bytes < store.min_free_bytes + written_since_space_ + pending_bytes_ + bytes) {
    return full("its disk has less than min_free_space left");
  }
  if (pending_bytes_ > store.max_pending_bytes) {
    ++refused_overloaded_;
    return queue::refuse(queue::Refusal::overloaded, "messages are arriving faster than the disk takes them");
  }
  return {};
}

void LocalBroker::send(const SendCall& call, Done<Outcomes<Sent>> done) {
  auto reply = reply_to(std::move(done));
  Outcomes<Sent> outcomes;
  outcomes.reserve(call.entries.size());
  size_t bytes = 0;
  for (const SendCall::Entry& entry : call.entries) {
    if (auto sound = queue::check_content(entry.content); !sound) {
      outcomes.emplace_back(std::unexpect, std::move(sound.error()));
      continue;
    }
    // SQS takes any message with a known deduplication id for a repeat. Our own interfaces compare the
    // bodies.
    const bool compares_body = !call.strict_deduplication && !entry.content.deduplication_id.empty();
    const queue::MessageId id = queue::MessageId::draw(base::thread_random());
    outcomes.emplace_back(Sent{.id = compares_body ? id.add_body_checksum(entry.content.body) : id});
    bytes += entry.content.body.size() + entry.content.attributes.size();
  }

  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(call.queue, reply);
  if (hosted == nullptr) return;
  if (auto room = check_room(bytes); !room) return reply.give(std::unexpected(room.error()));
  for (size_t i = 0; i < outcomes.size(); ++i) {
    auto suits = hosted->queue.check_kind(call.entries[i], call.strict_deduplication);
    if (suits) continue;
    if (call.strict_deduplication) return reply.give(std::unexpected(suits.error()));
    outcomes[i] = std::unexpected(suits.error());
  }

  const uint64_t bytes_before = hosted->queue.stored_bytes();
  for (size_t i = 0; i < outcomes.size(); ++i) {
    if (outcomes[i]) outcomes[i] = hosted->queue.send(call.entries[i], outcomes[i]->id);
    if (outcomes[i]) ++(outcomes[i]->duplicate ? hosted->duplicates : hosted->sent);
  }
  unsealed_bytes_ += hosted->queue.stored_bytes() - bytes_before;
  pending_bytes_ += hosted->queue.stored_bytes() - bytes_before;
  after_change(*hosted);
  // A duplicate waits too, since its original may not be on disk yet.
  give_after_commit(reply, std::move(outcomes));
}

void LocalBroker::remove(const RemoveCall& call, Done<Outcomes<>> done) {
  auto reply = reply_to(std::move(done));
  Outcomes<> outcomes;
  outcomes.reserve(call.receipts.size());
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(call.queue, reply);
  if (hosted == nullptr) return;
  const size_t count_before = hosted->queue.message_count();
  const auto remove_one = std::bind_front(&queue::Queue::remove, &hosted->queue);
  for (const queue::Receipt& receipt : call.receipts) {
    outcomes.push_back(call.ignore_leases ? hosted->queue.seize_lease(receipt).and_then(remove_one)
                                          : remove_one(receipt));
  }
  hosted->deleted += count_before - hosted->queue.message_count();
  after_change(*hosted);
  give_after_commit(reply, std::move(outcomes));
}

void LocalBroker::change_leases(const ChangeLeaseCall& call, Done<Outcomes<>> done) {
  auto reply = reply_to(std::move(done));
  Outcomes<> outcomes;
  outcomes.reserve(call.entries.size());
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(call.queue, reply);
  if (hosted == nullptr) return;
  for (const queue::LeaseChange& change : call.entries)
    outcomes.push_back(hosted->queue.change_lease(change));
  after_change(*hosted);
  give_after_commit(reply, std::move(outcomes));
}

void LocalBroker::peek(const PeekCall& call, Done<Messages> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(call.queue, reply);
  if (hosted == nullptr) return;
  const queue::Sequence first = std::min(call.after, hosted->queue.synced_end()) + 1;
  read_messages(*hosted, hosted->queue.browse(first, call.max_messages, call.max_bytes),
                [reply = std::move(reply)](Messages messages, const queue::Refusal* failure) mutable {
                  if (failure != nullptr) return reply.give(std::unexpected(*failure));
                  reply.give(std::move(messages));
                });
}

void LocalBroker::purge(const std::string& queue, Done<uint64_t> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(queue, reply);
  if (hosted == nullptr) return;
  const uint64_t removed = hosted->queue.purge();
  after_change(*hosted);
  give_after_commit(reply, removed);
}

void LocalBroker::back_up(std::string path, Done<uint64_t> done) {
  backups_.submit([this, path = std::move(path), reply = reply_to(std::move(done))]() mutable {
    const auto size = journal_->back_up(path);
    if (!size) return reply.give(queue::refuse(queue::Refusal::invalid, size.error().message));
    reply.give(*size);
  });
}

void LocalBroker::report(base::Report& report) const {
  const auto level = [](uint64_t count) { return static_cast<double>(count); };
  Lock lock(mutex_);
  const StoreSettings& limits = settings_.store;
  base::MetricGroup& store = report.add("store");
  store.gauge("messages", "Messages in all queues.", level(stored_messages_))
      .gauge("message_bytes", "Bytes that messages take, which max_size limits.", level(stored_bytes_))
      .gauge("max_message_bytes", "The setting max_size.", level(limits.max_bytes))
      .gauge("file_bytes", "The store's size on disk.", level(space_.used_bytes))
      .gauge("cache_bytes", "Bytes of bodies held in memory.", level(bodies_.cached_bytes()))
      .gauge("pending_bytes", "Bytes of sends that wait for the disk.", level(pending_bytes_))
      .gauge("waiting_receives", "Long polls in progress.", level(waits_.size()))
      .counter("commits", "Group commits.", commits_)
      .counter("failed_commits", "Commits that failed, and acknowledged nothing.", failed_commits_)
      .counter("disk_reads", "Reads of bodies that were not in memory.", bodies_.disk_reads())
      .counter("full_refusals", "Sends refused because the store was full.", refused_full_)
      .counter("overload_refusals", "Sends refused at max_pending.", refused_overloaded_)
      .histogram("commit_seconds", "Time to write and sync a commit.", commit_latency_.snapshot());
  if (stored_bytes_ >= limits.max_bytes - limits.max_bytes / 100 || stored_messages_ >= limits.max_messages ||
      space_.free_bytes < limits.min_free_bytes) {
    store.problem = "the queue store is full";
  }
  if (!damage_.empty()) store.problem = damage_;
  if (failure_) store.problem = failure_->message;

  // Every call waits for the lock, and this runs each second: copy the figures, and word them afterwards.
  struct Figures {
    std::string name;
    queue::Statistics statistics;
    uint64_t sent, duplicates, received, deleted, dead_lettered;
  };
  std::vector<Figures> all;
  all.reserve(queues_.size());
  const base::WallTime now = base::wall_now();
  for (const auto& [name, hosted] : queues_) {
    hosted->queue.advance(now);
    all.push_back({name, hosted->queue.statistics(), hosted->sent, hosted->duplicates, hosted->received,
                   hosted->deleted, hosted->dead_lettered});
  }
  lock.unlock();

  for (auto& [name, statistics, sent, duplicates, received, deleted, dead_lettered] : all) {
    base::MetricGroup& group = report.add("queue", std::move(name));
    group.metrics.reserve(9);
    group.gauge("depth", "Messages waiting to be received.", level(statistics.available))
        .gauge("in_flight", "Messages received and not yet deleted.", level(statistics.in_flight))
        .gauge("delayed", "Messages that are not yet due.", level(statistics.delayed))
        .gauge("oldest_age_seconds", "Age of the oldest message.", base::to_seconds(statistics.oldest_age))
        .counter("sent", "Messages accepted.", sent)
        .counter("duplicates", "Sends recognised as repeats.", duplicates)
        .counter("received", "Deliveries.", received)
        .counter("deleted", "Messages deleted by consumers.", deleted)
        .counter("dead_lettered", "Messages moved to the dead-letter queue.", dead_lettered);
  }
}

}  // namespace stockade::service
