// A queue's log: how each change is recorded, how the log is kept short, and how it is replayed.

#include <utility>

#include "queue/codec.h"
#include "queue/queue.h"

namespace stockade::queue {
namespace {

// These numbers are stored.
enum class Record : uint8_t {
  message = 1,   // All of a message's state. It replaces whatever was known.
  delivery = 2,  // The part that receives change. Ignored for an unknown message, whose `message` follows.
  removal = 3,
  segment = 4,
  epoch = 5,
  counters = 6,
  deduplication_id = 7,
  attempt = 8,
};

enum DeliveryFlags : uint8_t { is_leased = 1, is_managed = 2, is_changed = 4, was_received = 8 };

// A checkpoint begins when the log is this many times the size that one would leave.
constexpr uint64_t log_growth_allowed = 3;
constexpr uint64_t typical_record_bytes = 48;
constexpr uint64_t least_log_to_shorten = 256 * base::kib;
// Of a checkpoint, in each commit, beyond keeping pace with that commit's other records.
constexpr size_t checkpoint_slice_bytes = 64 * base::kib;

void encode_delivery(Encoder& encoder, const Slot& slot) {
  const bool received = slot.receives > 0;
  encoder((slot.state == State::leased ? is_leased : 0) | (slot.managed ? is_managed : 0) |
              (slot.lease_changed ? is_changed : 0) | (received ? was_received : 0),
          slot.due_at);
  if (received) encoder(slot.receives, slot.failures, slot.first_received_at, Fixed{slot.lease});
}

// Until the replay finishes, `state` only tells whether the message is leased.
void decode_delivery(Decoder& decoder, Slot& slot) {
  const uint64_t flags = decoder.number();
  slot.state = (flags & is_leased) != 0 ? State::leased : State::unsynced;
  slot.managed = (flags & is_managed) != 0;
  slot.lease_changed = (flags & is_changed) != 0;
  decoder(slot.due_at);
  if ((flags & was_received) != 0)
    decoder(slot.receives, slot.failures, slot.first_received_at, Fixed{slot.lease});
}

void id_fields(auto& codec, auto& entry) {
  codec(Fixed{entry.key}, Fixed{entry.id.bytes}, entry.sequence, entry.expires_at);
}

}  // namespace

void Queue::record_message(Sequence sequence, const Slot& slot) {
  Encoder encoder(records_);
  encoder(Record::message, sequence, slot.location.bits, slot.size, slot.sent_at, slot.group->name);
  encode_delivery(encoder, slot);
}

void Queue::record_delivery(Sequence sequence, const Slot& slot) {
  Encoder encoder(records_);
  encoder(Record::delivery, sequence);
  encode_delivery(encoder, slot);
}

void Queue::record_removal(Sequence sequence) { Encoder{records_}(Record::removal, sequence); }

void Queue::record_epoch(Sequence first, Epoch epoch) {
  Encoder{records_}(Record::epoch, first, Fixed{epoch});
}

void Queue::record_id(const Deduplication::Entry& entry) {
  Encoder encoder(records_);
  encoder(Record::deduplication_id);
  id_fields(encoder, entry);
}

void Queue::record_attempt(std::string_view id, const Attempt& attempt) {
  Encoder encoder(records_);
  encoder(Record::attempt, id, attempt.received_at, attempt.leases.size());
  for (const auto& [sequence, token] : attempt.leases) encoder(sequence, Fixed{token});
}

void Queue::begin_checkpoint() {
  checkpoint_ = {next_position_, log_bytes_, 0, next_sequence_, ids_.begin_number(), ids_.end_number()};
  ++checkpoint_count_;
  Encoder{records_}(Record::counters, next_sequence_, segments_.next_number());

  const Sequence first = slots_.first_key().value_or(next_sequence_);
  while (epochs_.size() > 1 && std::next(epochs_.begin())->first <= first) epochs_.erase(epochs_.begin());
  for (const auto& [from, epoch] : epochs_) record_epoch(from, epoch);

  forget_stale_attempts();
  for (const auto& [id, attempt] : attempts_) record_attempt(id, attempt);
}

// Returns whether it is complete.
bool Queue::continue_checkpoint() {
  Checkpoint& checkpoint = *checkpoint_;
  const size_t limit = 2 * records_.size() + checkpoint_slice_bytes;
  checkpoint.next_message =
      slots_
          .scan(checkpoint.next_message,
                [&](Sequence sequence, const Slot& slot) {
                  if (sequence >= checkpoint.end_message || records_.size() >= limit) return false;
                  Segments::Use& use = *segments_.find(slot.location.segment());
                  if (std::exchange(use.checkpoint, checkpoint_count_) != checkpoint_count_) {
                    Encoder{records_}(Record::segment, slot.location.segment(), use.size);
                  }
                  record_message(sequence, slot);
                  return true;
                })
          .value_or(checkpoint.end_message);

  checkpoint.next_id = std::max(checkpoint.next_id, ids_.begin_number());
  while (checkpoint.next_id < checkpoint.end_id && records_.size() < limit)
    record_id(ids_.at(checkpoint.next_id++));
  return checkpoint.next_message >= checkpoint.end_message && checkpoint.next_id >= checkpoint.end_id;
}

Changes Queue::seal() {
  Changes changes{.identity = definition_.identity};
  if (std::exchange(definition_changed_, false)) changes.definition = encode_definition(definition_);
  segments_.seal(changes);
  for (const Segment& segment : changes.segments) {
    Encoder{records_}(Record::segment, segment.number, segment.bytes->size());
  }

  const uint64_t live_log_bytes = (slots_.size() + ids_.size() + attempts_.size()) * typical_record_bytes;
  if (!checkpoint_ &&
      log_bytes_ + records_.size() > log_growth_allowed * live_log_bytes + least_log_to_shorten) {
    begin_checkpoint();
  }
  if (checkpoint_ && continue_checkpoint()) {
    changes.drop_records_below = checkpoint_->position;
    log_bytes_ -= checkpoint_->bytes_before;
    checkpoint_.reset();
  }

  if (!records_.empty()) changes.position = next_position_++;
  log_bytes_ += records_.size();
  changes.records = std::exchange(records_, {});
  sealed_end_ = next_sequence_;
  return changes;
}

void Queue::committed() {
  for (; synced_end_ < sealed_end_; ++synced_end_) {
    if (Slot* slot = slots_.find(synced_end_)) make_due(synced_end_, *slot, slot->due_at);
  }
}

void Queue::relocate(const Segment& segment) {
  for (size_t offset = 0; const auto entry = SegmentEntry::read(*segment.bytes, offset);
       offset += entry->whole.size()) {
    Slot* slot = slots_.find(entry->sequence);
    if (slot == nullptr || slot->location.segment() != segment.number) continue;
    segments_.release(*slot);
    segments_.append(*slot, *entry);
    record_message(entry->sequence, *slot);
  }
}

void Queue::replay_message(Decoder& decoder) {
  const Sequence sequence = decoder.number();
  Slot& slot = slots_[sequence];
  std::string_view group;
  decoder(slot.location.bits, slot.size, slot.sent_at, group);
  decode_delivery(decoder, slot);
  if (slot.group == nullptr) slot.group = order_.join(group);
  next_sequence_ = std::max(next_sequence_, sequence + 1);
}

bool Queue::replay_record(Decoder& decoder) {
  switch (static_cast<Record>(decoder.number())) {
    case Record::message:
      replay_message(decoder);
      return true;
    case Record::delivery: {
      Slot unknown;
      Slot* slot = slots_.find(decoder.number());
      decode_delivery(decoder, slot != nullptr ? *slot : unknown);
      return true;
    }
    case Record::removal: {
      const Sequence sequence = decoder.number();
      if (const Slot* slot = slots_.find(sequence)) order_.leave(*slot->group, State::unsynced);
      slots_.erase(sequence);
      return true;
    }
    case Record::segment: {
      const uint64_t number = decoder.number();
      segments_.restore_size(number, static_cast<uint32_t>(decoder.number()));
      return true;
    }
    case Record::epoch:
      decoder(Fixed{epochs_[decoder.number()]});
      return true;
    case Record::counters:
      next_sequence_ = std::max(next_sequence_, decoder.number());
      segments_.restore_next_number(decoder.number());
      return true;
    case Record::deduplication_id: {
      Deduplication::Entry entry;
      id_fields(decoder, entry);
      ids_.restore(entry);
      return true;
    }
    case Record::attempt: {
      std::string id;
      Attempt attempt;
      decoder(id, attempt.received_at);
      for (uint64_t left = decoder.number(); left > 0 && decoder.ok(); --left) {
        auto& [sequence, token] = attempt.leases.emplace_back();
        decoder(sequence, Fixed{token});
      }
      attempts_[id] = std::move(attempt);
      return true;
    }
  }
  return false;
}

base::Result<> Queue::replay(uint64_t position, std::string_view records) {
  if (log_bytes_ > 0 && position != next_position_)
    return base::fail("row {} of its log is missing", next_position_);
  for (Decoder decoder(records); !decoder.at_end();) {
    if (!replay_record(decoder) || !decoder.ok())
      return base::fail("row {} of its log is malformed", position);
  }
  next_position_ = position + 1;
  log_bytes_ += records.size();
  return {};
}

base::Result<> Queue::finish_replay(base::WallTime now) {
  now_ = now;
  counts_[static_cast<size_t>(State::unsynced)] = slots_.size();
  const auto unsound = slots_.scan(0, [this](Sequence sequence, Slot& slot) {
    if (slot.state == State::leased && slot.due_at == base::WallTime{}) return false;
    if (epochs_.empty() || sequence < epochs_.begin()->first || !segments_.restore_use(slot)) return false;
    track_age(sequence, slot);
    if (std::exchange(slot.state, State::unsynced) == State::leased) {
      set_state(sequence, slot, State::leased, slot.due_at);
    } else {
      make_due(sequence, slot, slot.due_at);
    }
    return true;
  });
  if (unsound) return base::fail("its log does not account for message {}", *unsound);
  segments_.finish_restoring();
  ids_.finish_restoring(now);
  synced_end_ = sealed_end_ = next_sequence_;
  return {};
}

}  // namespace stockade::queue
