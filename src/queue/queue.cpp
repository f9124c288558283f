#include "queue/queue.h"

#include <utility>

#include "base/digest.h"

namespace stockade::queue {
namespace {

constexpr size_t max_id_bytes = 255;
constexpr Milliseconds attempt_window = 5min;
// How many exhausted messages one receive sets aside, and for how long.
constexpr size_t max_exhausted = 1000;
constexpr size_t max_exhausted_bytes = 16 * base::mib;
constexpr Milliseconds exhausted_hold = 1min;

std::unexpected<Refusal> lost_lease() {
  return refuse(Refusal::lease_lost, "the message is gone, or has been received again");
}

}  // namespace

Outcome<> check_content(const Content& content) {
  if (content.body.empty()) return refuse(Refusal::empty_body, "a message cannot be empty");
  if (!is_message_text(content.body)) {
    return refuse(Refusal::invalid_characters,
                  "a message must be UTF-8 text with no control characters but tab, CR and LF");
  }
  if (!content.group.empty() && !is_token(content.group)) {
    return refuse(Refusal::invalid, "a group must be 1 to 128 ASCII letters, digits and punctuation marks");
  }
  if (content.deduplication_id.size() > max_id_bytes || !is_message_text(content.deduplication_id)) {
    return refuse(Refusal::invalid, "an idempotency key must be text of at most 255 bytes");
  }
  return {};
}

bool Located::fill(std::shared_ptr<const std::string> segment) {
  const auto entry = SegmentEntry::read(*segment, location.offset());
  if (!entry || entry->sequence != message.receipt.sequence) return false;
  if (!decode_payload(entry->payload, message.id, message.content)) return false;
  message.origin = entry->origin.value_or(Origin{message.receipt.epoch, message.receipt.sequence});
  message.storage = std::move(segment);
  return true;
}

Queue::Queue(Definition definition, uint64_t seed)
    : definition_(std::move(definition)),
      fifo_(definition_.fifo()),
      random_(seed),
      epoch_(random_.next()),
      order_(slots_, fifo_),
      due_(slots_),
      out_of_age_order_(slots_) {}

void Queue::save_definition(Definition definition) {
  const bool delay_changed = definition.settings.delay != settings().delay;
  definition_ = std::move(definition);
  definition_changed_ = true;
  if (!fifo_ || !delay_changed) return;
  // On a FIFO queue the new delay reaches the messages that are waiting out the old one.
  slots_.scan(0, [this](Sequence sequence, Slot& slot) {
    if (slot.receives > 0 || slot.state == State::ready || slot.state == State::leased) return true;
    slot.due_at = slot.sent_at + settings().delay;
    if (slot.state == State::delayed) make_due(sequence, slot, slot.due_at);
    record_delivery(sequence, slot);
    return true;
  });
}

void Queue::advance(base::WallTime now) {
  now_ = now;
  while (const auto due = due_.first(now)) {
    Slot& slot = *slots_.find(due->sequence);
    base::WallTime ready_at = slot.due_at;
    if (slot.state == State::leased && !slot.managed && settings().retry_backoff) {
      ready_at += std::chrono::ceil<Milliseconds>(settings().retry_backoff->delay(slot.receives, random_));
    }
    make_due(due->sequence, slot, ready_at);
  }
  if (const auto retention = settings().retention) {
    for (auto first = oldest(); first && first->time + *retention <= now; first = oldest())
      erase(first->sequence);
  }
  ids_.expire(now);
}

Outcome<> Queue::check_kind(const Submission& submission, bool strict) const {
  const Content& content = submission.content;
  if (!fifo_) {
    if (!strict || content.deduplication_id.empty()) return {};
    return refuse(Refusal::unwanted_deduplication_id, "only a FIFO queue takes a deduplication id");
  }
  if (content.group.empty())
    return refuse(Refusal::missing_group, "a message for a FIFO queue needs a group");
  if (strict && content.deduplication_id.empty() && !settings().deduplicate_by_content) {
    return refuse(Refusal::missing_deduplication_id, "a message for this queue needs a deduplication id");
  }
  return {};
}

Outcome<Sent> Queue::send(const Submission& submission, const MessageId& id) {
  Message message{.id = id, .content = submission.content};
  Content& content = message.content;
  if (const size_t limit = settings().max_message_bytes;
      content.body.size() + submission.attribute_bytes > limit) {
    return std::unexpected(
        Refusal{Refusal::too_large, fmt::format("a message can be at most {} bytes", limit), limit});
  }
  Milliseconds delay = submission.delay.value_or(settings().delay);
  if (fifo_) {
    if (submission.delay > 0ms)
      return refuse(Refusal::unwanted_delay, "a FIFO message has no delay of its own");
    delay = settings().delay;
  }

  std::string content_digest;
  uint64_t seed = definition_.identity;
  if (content.deduplication_id.empty() && settings().deduplicate_by_content) {
    content.deduplication_id = content_digest = base::to_hex(base::sha256(content.body));
    seed ^= submission.deduplication_scope;
  }
  if (!content.deduplication_id.empty()) {
    const auto key = Deduplication::key_of(seed, settings().deduplicate_by_group ? content.group : "",
                                           content.deduplication_id);
    if (const auto* first = ids_.find(key, now_)) {
      if (id.has_body_checksum() && first->id.has_body_checksum() &&
          first->id.add_body_checksum(content.body) != first->id) {
        return refuse(Refusal::deduplication_id_reused,
                      "this idempotency key has already been used with a different body");
      }
      return Sent{first->id, first->sequence, true, fifo_};
    }
    if (ids_.size() >= max_remembered_ids) {
      return refuse(Refusal::overloaded, "the queue is remembering as many deduplication ids as it can");
    }
    const Deduplication::Entry entry{key, id, next_sequence_, now_ + settings().deduplication_window};
    ids_.add(entry);
    record_id(entry);
  }
  return Sent{id, insert(message, delay), false, fifo_};
}

void Queue::adopt(const Message& message) { insert(message, {}); }

Sequence Queue::insert(const Message& message, Milliseconds delay) {
  const Sequence sequence = next_sequence_++;
  if (epochs_.empty() || epochs_.rbegin()->second != epoch_) {
    epochs_[sequence] = epoch_;
    record_epoch(sequence, epoch_);
  }
  Slot& slot = slots_[sequence];
  slot.sent_at = message.sent_at == base::WallTime{} ? now_ : message.sent_at;
  if (delay > 0ms) slot.due_at = now_ + delay;
  slot.first_received_at = message.first_received_at;
  slot.receives = message.receives;
  slot.group = order_.join(message.content.group);
  ++counts_[static_cast<size_t>(State::unsynced)];
  segments_.append(sequence, slot, message);
  track_age(sequence, slot);
  record_message(sequence, slot);
  return sequence;
}

void Queue::track_age(Sequence sequence, const Slot& slot) {
  if (slot.sent_at < latest_sent_at_) return out_of_age_order_.add(sequence, slot);
  latest_sent_at_ = slot.sent_at;
}

std::optional<Timeline<&Slot::sent_at>::Entry> Queue::oldest() {
  const auto first = slots_.first_key();
  if (!first) return std::nullopt;
  const base::WallTime sent_at = slots_.find(*first)->sent_at;
  return out_of_age_order_.first(sent_at).value_or(Timeline<&Slot::sent_at>::Entry{sent_at, *first});
}

void Queue::set_state(Sequence sequence, Slot& slot, State state, base::WallTime due_at) {
  const State before = std::exchange(slot.state, state);
  slot.due_at = due_at;
  if (state != State::ready) due_.add(sequence, slot);
  if (state == before) return;
  --counts_[static_cast<size_t>(before)];
  ++counts_[static_cast<size_t>(state)];
  order_.changed(sequence, slot, before);
}

void Queue::make_due(Sequence sequence, Slot& slot, base::WallTime due_at) {
  if (due_at > now_) return set_state(sequence, slot, State::delayed, due_at);
  set_state(sequence, slot, State::ready);
}

// Even a lease of no length hides its message until the next advance(), so no receive takes it twice.
void Queue::lease(Sequence sequence, Slot& slot, Milliseconds duration) {
  set_state(sequence, slot, State::leased, now_ + duration);
}

bool Queue::is_exhausted(const Demand& demand, const Slot& slot) const {
  return demand.may_dead_letter && slot.receives >= settings().max_receives;
}

// Leasing a FIFO message locks its group, so a run must reach past the exhausted ones in one step.
void Queue::select_run(const Demand& demand, size_t delivery_count) {
  for (size_t limit = delivery_count;; limit *= 2) {
    order_.next_run(limit, run_);
    if (!fifo_ || !demand.may_dead_letter || run_.size() < limit || limit > max_exhausted) return;
    const auto is_deliverable = [&](Sequence sequence) {
      return !is_exhausted(demand, *slots_.find(sequence));
    };
    if (std::cmp_greater_equal(std::ranges::count_if(run_, is_deliverable), delivery_count)) return;
  }
}

Leases Queue::receive(const Demand& demand) {
  Leases leases;
  const bool is_attempt = fifo_ && !demand.attempt_id.empty();
  if (is_attempt && repeat_attempt(demand, leases)) return leases;
  if (!demand.managed && at_in_flight_limit()) return leases;
  leases.delivered.reserve(std::min(demand.max_messages, count(State::ready)));

  size_t bytes = 0;
  size_t exhausted_bytes = 0;
  const auto wants_more = [&] {
    return leases.delivered.size() < demand.max_messages && bytes < demand.max_bytes &&
           leases.exhausted.size() < max_exhausted && exhausted_bytes < max_exhausted_bytes;
  };
  while (wants_more() && order_.has_next()) {
    select_run(demand, demand.max_messages - leases.delivered.size());
    for (auto next = run_.begin(); next != run_.end() && wants_more(); ++next) {
      Slot& slot = *slots_.find(*next);
      slot.lease = random_.next();
      slot.lease_changed = false;
      slot.managed = demand.managed;
      if (is_exhausted(demand, slot)) {
        lease(*next, slot, exhausted_hold);
        leases.exhausted.push_back(locate(*next, slot));
        exhausted_bytes += slot.size;
        continue;
      }
      if (slot.receives++ == 0) slot.first_received_at = now_;
      lease(*next, slot, demand.visibility_timeout);
      record_delivery(*next, slot);
      leases.delivered.push_back(locate(*next, slot));
      bytes += slot.size;
    }
  }
  if (is_attempt && !leases.delivered.empty()) remember_attempt(demand.attempt_id, leases);
  return leases;
}

bool Queue::is_repeatable(const Attempt& attempt) const {
  return now_ - attempt.received_at < attempt_window &&
         std::ranges::all_of(
             attempt.leases,
             [this](auto held) {
               const Slot* slot = slots_.find(held.first);
               return slot != nullptr && slot->lease == held.second && !slot->lease_changed;
             });
}

bool Queue::repeat_attempt(const Demand& demand, Leases& leases) {
  const auto found = attempts_.find(demand.attempt_id);
  if (found == attempts_.end() || !is_repeatable(found->second)) return false;
  for (const auto& [sequence, token] : found->second.leases) {
    Slot& slot = *slots_.find(sequence);
    lease(sequence, slot, demand.visibility_timeout);
    record_delivery(sequence, slot);
    leases.delivered.emplace_back(locate(sequence, slot)).message.receipt.received_at =
        found->second.received_at;
  }
  return true;
}

void Queue::remember_attempt(std::string_view id, const Leases& leases) {
  if (attempts_.size() >= 2 * attempts_kept_ + 64) forget_stale_attempts();
  Attempt& attempt = attempts_[std::string(id)] = {.received_at = now_};
  for (const Located& located : leases.delivered) {
    attempt.leases.emplace_back(located.message.receipt.sequence, located.message.receipt.lease);
  }
  record_attempt(id, attempt);
}

void Queue::forget_stale_attempts() {
  std::erase_if(attempts_, [this](const auto& attempt) { return !is_repeatable(attempt.second); });
  attempts_kept_ = attempts_.size();
}

Outcome<> Queue::remove(const Receipt& receipt) {
  const Slot* slot = find(receipt);
  if (slot == nullptr) return {};
  // Any receipt deletes on a standard queue, where a crash may have lost the record of its lease.
  if (fifo_ && (slot->lease != receipt.lease || (slot->state != State::leased && !slot->managed))) {
    return refuse(Refusal::lease_expired, "the lease has ended");
  }
  erase(receipt.sequence);
  return {};
}

Outcome<> Queue::change_lease(const LeaseChange& change) {
  const Sequence sequence = change.receipt.sequence;
  Slot* slot = find(change.receipt);
  if (slot == nullptr) return lost_lease();
  // As on Amazon's standard queues, an earlier receipt of the message can still change its visibility.
  const bool any_receipt_will_do = !fifo_ && !slot->managed && change.action == LeaseChange::Action::extend;
  if (slot->lease != change.receipt.lease && !any_receipt_will_do) return lost_lease();
  if (fifo_ && slot->state != State::leased && !slot->managed) {
    return refuse(Refusal::lease_expired, "the lease has ended");
  }
  if (!slot->managed && now_ + change.duration - max_lease > change.receipt.received_at) {
    return refuse(Refusal::lease_too_long, "a lease cannot last more than 12 hours in all");
  }
  slot->lease_changed = true;
  if (change.action == LeaseChange::Action::extend && change.duration > 0ms) {
    lease(sequence, *slot, change.duration);
  } else {
    make_due(sequence, *slot, now_ + change.duration);
  }
  // Once a message is handed back, an extension that was already on its way must not take it again.
  if (change.action != LeaseChange::Action::extend) slot->lease = random_.next();
  if (change.action == LeaseChange::Action::fail) ++slot->failures;
  record_delivery(sequence, *slot);
  return {};
}

Outcome<Receipt> Queue::seize_lease(const Receipt& receipt) {
  Slot* slot = find(receipt);
  if (slot == nullptr) return lost_lease();
  if (slot->managed && slot->state == State::leased) return refuse_while_delivered();
  slot->managed = false;
  slot->lease = random_.next();
  lease(receipt.sequence, *slot, exhausted_hold);
  return locate(receipt.sequence, *slot).message.receipt;
}

void Queue::erase(Sequence sequence) {
  const Slot slot = *slots_.find(sequence);
  slots_.erase(sequence);
  --counts_[static_cast<size_t>(slot.state)];
  order_.leave(*slot.group, slot.state);
  segments_.release(slot);
  record_removal(sequence);
}

uint64_t Queue::purge() {
  const uint64_t removed = slots_.size();
  slots_.clear();
  counts_ = {};
  order_.clear();
  due_.clear();
  out_of_age_order_.clear();
  ids_.clear();
  attempts_.clear();
  segments_.clear();
  // With nothing left to write again, this checkpoint ends in the next commit and takes the whole log.
  records_.clear();
  begin_checkpoint();
  return removed;
}

Epoch Queue::epoch_of(Sequence sequence) const { return std::prev(epochs_.upper_bound(sequence))->second; }

Slot* Queue::find(const Receipt& receipt) const {
  Slot* slot = slots_.find(receipt.sequence);
  return slot != nullptr && slot->state != State::unsynced && epoch_of(receipt.sequence) == receipt.epoch
             ? slot
             : nullptr;
}

Located Queue::locate(Sequence sequence, const Slot& slot) const {
  return {{.receipt = {epoch_of(sequence), sequence, slot.lease, now_},
           .sent_at = slot.sent_at,
           .first_received_at = slot.first_received_at,
           .receives = slot.receives,
           .failures = slot.failures},
          slot.location};
}

Outcome<Located> Queue::find_leased(const Receipt& receipt) const {
  const Slot* slot = find(receipt);
  if (slot == nullptr || slot->lease != receipt.lease) return lost_lease();
  return locate(receipt.sequence, *slot);
}

std::vector<Located> Queue::browse(Sequence first, size_t max_messages, size_t max_bytes) const {
  std::vector<Located> found;
  size_t bytes = 0;
  slots_.scan(first, [&](Sequence sequence, const Slot& slot) {
    if (slot.state == State::unsynced || found.size() == max_messages || bytes >= max_bytes) return false;
    found.emplace_back(locate(sequence, slot)).message.receipt.lease = 0;
    bytes += slot.size;
    return true;
  });
  return found;
}

std::optional<std::string_view> Queue::group_of(Sequence sequence) const {
  const Slot* slot = slots_.find(sequence);
  return slot != nullptr ? std::optional(slot->group->name) : std::nullopt;
}

// A FIFO message may not leave ahead of an earlier one of its group, such as one that a redrive passed over
// while it was in flight.
bool Queue::is_movable(Sequence sequence) const {
  const Slot* slot = slots_.find(sequence);
  if (slot == nullptr || slot->state != State::ready) return false;
  return !fifo_ || (slot->group->in_flight == 0 && slot->group->line.front() == sequence);
}

Statistics Queue::statistics() {
  const auto first = oldest();
  return {.available = count(State::ready),
          .in_flight = count(State::leased),
          .delayed = count(State::delayed),
          .stored_bytes = stored_bytes(),
          .oldest_age = first ? std::max(now_ - first->time, 0ms) : 0ms};
}

}  // namespace stockade::queue
