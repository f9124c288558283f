// Moves between queues. Each takes a message out of one and puts it in the other under one hold of the mutex,
// so both halves are in the same commit.

#include "service/broker/local_broker.h"

namespace stockade::service {
namespace {

constexpr size_t max_cause_bytes = 4 * base::kib;
constexpr uint32_t move_steps_a_second = 20;
constexpr size_t max_move_step = 2000;
constexpr size_t max_move_step_bytes = 8 * base::mib;
constexpr size_t remembered_moves = 10;
constexpr size_t longest_dead_letter_chain = 64;

std::string storable_cause(std::string_view cause) {
  if (cause.size() > max_cause_bytes) {
    size_t end = max_cause_bytes;
    while (end > 0 && (cause[end] & 0xc0) == 0x80) --end;
    cause = cause.substr(0, end);
  }
  return queue::is_message_text(cause) ? std::string(cause) : base::printable(cause);
}

}  // namespace

// The SQS API lets a queue name itself, or one that is then deleted.
bool LocalBroker::has_dead_letter_queue(const HostedQueue& source) const {
  const std::string& name = source.queue.settings().dead_letter;
  return !name.empty() && name != source.name() && queues_.contains(name);
}

// A dead letter keeps its receive count. So where dead-letter queues form a ring, receives would pass it
// round for ever and never deliver it.
bool LocalBroker::can_shed_dead_letters(const HostedQueue& source) const {
  const HostedQueue* at = &source;
  for (size_t hops = 0; hops < longest_dead_letter_chain; ++hops) {
    const std::string& name = at->queue.settings().dead_letter;
    const auto next = name.empty() ? queues_.end() : queues_.find(name);
    if (next == queues_.end() || next->second.get() == at) return hops > 0;
    at = next->second.get();
    if (at == &source) return false;
  }
  return true;
}

// Returns whether the message's lease still held, and there was somewhere to put it.
bool LocalBroker::move_to_dead_letters(HostedQueue& source, queue::Message message, std::string_view cause) {
  if (source.gone || !source.queue.find_leased(message.receipt) || !has_dead_letter_queue(source))
    return false;
  HostedQueue* target = find(source.queue.settings().dead_letter);
  if (target == nullptr) return false;

  message.content.source_queue = source.name();
  message.content.cause = cause;
  if (source.queue.fifo()) message.sent_at = {};
  target->queue.adopt(message);
  source.queue.erase(message.receipt.sequence);
  ++source.dead_lettered;
  // Their waiters are served when the commit is done.
  mark_dirty(source);
  mark_dirty(*target);
  wake_storage();
  return true;
}

void LocalBroker::dead_letter(DeadLetterCall call, Done<Outcomes<>> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* hosted = find_for(call.queue, reply);
  if (hosted == nullptr) return;
  if (!has_dead_letter_queue(*hosted)) {
    return reply.give(queue::refuse(queue::Refusal::conflict, "the queue has no dead-letter queue"));
  }
  std::vector<queue::Located> held;
  for (DeadLetterCall::Entry& entry : call.entries) {
    const auto receipt = call.ignore_leases ? hosted->queue.seize_lease(entry.receipt) : entry.receipt;
    if (!receipt) return reply.give(std::unexpected(receipt.error()));
    entry.receipt = *receipt;
    if (auto located = hosted->queue.find_leased(entry.receipt)) held.push_back(std::move(*located));
  }
  read_messages(*hosted, std::move(held),
                [this, hosted, entries = std::move(call.entries), reply = std::move(reply)](
                    Messages messages, const queue::Refusal* failure) mutable {
                  if (failure != nullptr) return reply.give(std::unexpected(*failure));
                  Outcomes<> outcomes(entries.size(),
                                      queue::refuse(queue::Refusal::lease_lost, "the lease was lost"));
                  auto next = messages.begin();
                  for (size_t i = 0; i < entries.size() && next != messages.end(); ++i) {
                    if (next->receipt.lease != entries[i].receipt.lease) continue;
                    if (move_to_dead_letters(*hosted, *next++, storable_cause(entries[i].cause)))
                      outcomes[i] = {};
                  }
                  give_after_commit(reply, std::move(outcomes));
                });
}

void LocalBroker::start_move(const MoveCall& call, Done<queue::MoveTask> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* source = find_for(call.queue, reply);
  if (source == nullptr) return;
  if (!call.destination.empty()) {
    if (!queues_.contains(call.destination) && !is_elsewhere(call.destination)) {
      return reply.give(queue::refuse(queue::Refusal::no_such_queue, no_such_queue_text(call.destination)));
    }
    if (call.destination == call.queue || queue::is_fifo_name(call.destination) != source->queue.fifo()) {
      return reply.give(
          queue::refuse(queue::Refusal::invalid, "the destination must be another queue of the same type"));
    }
  }
  queue::Definition definition = source->queue.definition();
  if (definition.is_moving()) {
    return reply.give(queue::refuse(queue::Refusal::conflict, "the queue is being redriven already"));
  }
  const queue::MoveTask task{.id = queue::MessageId::draw(base::thread_random()),
                             .destination = call.destination,
                             .per_second = call.per_second,
                             .started_at = base::wall_now(),
                             .end = source->queue.synced_end(),
                             .total = source->queue.statistics().available};
  definition.moves.insert(definition.moves.begin(), task);
  definition.moves.resize(std::min(definition.moves.size(), remembered_moves));
  source->move_cursor = 0;
  source->next_move_at = {};
  redefine(*source, std::move(definition));
  schedule_wake(*source, task.started_at);
  give_after_commit(reply, task);
}

void LocalBroker::cancel_move(const CancelMoveCall& call, Done<queue::MoveTask> done) {
  auto reply = reply_to(std::move(done));
  const Lock lock(mutex_);
  HostedQueue* source = find_for(call.queue, reply);
  if (source == nullptr) return;
  queue::Definition definition = source->queue.definition();
  if (!definition.is_moving() || definition.moves.front().id != call.task) {
    return reply.give(queue::refuse(queue::Refusal::no_such_task, "no such redrive is running"));
  }
  definition.moves.front().state = queue::MoveTask::State::cancelled;
  redefine(*source, definition);
  give_after_commit(reply, definition.moves.front());
}

void LocalBroker::continue_move(HostedQueue& source) {
  if (!source.queue.definition().is_moving() || source.move_is_reading) return;
  const base::WallTime now = base::wall_now();
  // A step is never more than a second away, unless the clock was put back.
  if (now < source.next_move_at && source.next_move_at <= now + 1s)
    return schedule_wake(source, source.next_move_at);

  const queue::MoveTask& task = source.queue.definition().moves.front();
  const uint32_t rate = task.per_second == 0 ? queue::MoveTask::default_per_second : task.per_second;
  const size_t step = std::clamp<size_t>(rate / move_steps_a_second, 1, max_move_step);
  std::vector<queue::Located> found = source.queue.browse(source.move_cursor, step, max_move_step_bytes);
  std::erase_if(found,
                [&](const queue::Located& located) { return located.message.receipt.sequence >= task.end; });
  source.move_cursor = found.empty() ? task.end : found.back().message.receipt.sequence + 1;
  source.next_move_at =
      now + std::chrono::ceil<queue::Milliseconds>(base::Duration(1s) * found.size() / rate);
  source.move_is_reading = true;
  read_messages(source, std::move(found),
                [this, &source, id = task.id](Messages messages, const queue::Refusal* failure) {
                  source.move_is_reading = false;
                  if (!source.gone) finish_move_step(source, id, messages, failure);
                });
}

void LocalBroker::finish_move_step(HostedQueue& source, const queue::MessageId& id, Messages& messages,
                                   const queue::Refusal* failure) {
  schedule_wake(source, source.next_move_at);
  queue::Definition definition = source.queue.definition();
  queue::MoveTask& task = definition.moves.front();
  if (!definition.is_moving() || task.id != id) return;

  queue::Outcome<> step;
  if (failure != nullptr) step = std::unexpected(*failure);
  for (auto next = messages.begin(); step && next != messages.end(); ++next) {
    if (!source.queue.is_movable(next->receipt.sequence)) continue;
    const std::string_view target = task.destination.empty() ? next->content.source_queue : task.destination;
    if (is_elsewhere(target)) {
      // The catalogue now asks for the two queues to be together, and this message is tried again.
      task.awaited = target;
      source.move_cursor = next->receipt.sequence;
      source.next_move_at = base::wall_now() + 100ms;
      break;
    }
    step = redrive(source, *next, target);
    if (step) task.total = std::max(task.total, ++task.moved);
  }
  if (!step) {
    task.state = queue::MoveTask::State::failed;
    task.failure = step.error().message;
  } else if (source.move_cursor >= task.end) {
    task.state = queue::MoveTask::State::completed;
  }
  redefine(source, std::move(definition));
}

queue::Outcome<> LocalBroker::redrive(HostedQueue& source, queue::Message& message, std::string_view name) {
  if (name.empty()) return queue::refuse(queue::Refusal::invalid, std::string(unknown_origin));
  const auto found = queues_.find(name);
  if (found == queues_.end())
    return queue::refuse(queue::Refusal::no_such_queue, std::string(missing_destination));
  HostedQueue* target = found->second.get();
  target->queue.advance(base::wall_now());
  message.content.source_queue = message.content.cause = {};
  target->queue.adopt({.id = queue::MessageId::draw(base::thread_random()),
                       .content = message.content,
                       .origin = message.origin});
  source.queue.erase(message.receipt.sequence);
  mark_dirty(*target);
  return {};
}

}  // namespace stockade::service
