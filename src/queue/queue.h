#pragma once

// One queue: the state of each message, and the records that rebuild it after a restart.
//
// It reads no clock and touches no disk. Its owner passes in the time, takes each batch of Changes with
// seal(), writes it, and then calls committed(). At most one batch is in progress. Not thread-safe.

#include <map>
#include <vector>

#include "base/error.h"
#include "queue/changes.h"
#include "queue/deduplication.h"
#include "queue/definition.h"
#include "queue/order.h"
#include "queue/refusal.h"
#include "queue/segments.h"
#include "queue/timeline.h"

namespace stockade::queue {

class Decoder;

// A message whose id and content are still to be read from its segment.
struct Located {
  Message message;
  Location location;

  // False if the segment does not hold the message, which means damage.
  bool fill(std::shared_ptr<const std::string> segment);
};

struct Demand {
  size_t max_messages = 1;
  size_t max_bytes = SIZE_MAX;
  Milliseconds visibility_timeout{};
  bool managed = false;
  bool may_dead_letter = false;
  std::string_view attempt_id;
};

struct Leases {
  std::vector<Located> delivered;
  // Received too often. They are held, with no count spent, for the owner to move to the dead-letter queue.
  std::vector<Located> exhausted;
};

class Queue {
 public:
  static constexpr size_t max_in_flight = 120'000;
  static constexpr size_t max_remembered_ids = 20'000'000;

  // Empty. For a new queue, call save_definition(); for a stored one, replay() and finish_replay().
  Queue(Definition definition, uint64_t seed);

  const Definition& definition() const { return definition_; }
  const QueueSettings& settings() const { return definition_.settings; }
  bool fifo() const { return fifo_; }
  void save_definition(Definition definition);

  // Ends the delays, leases and retention that are over. The calls that follow happen at `now`.
  void advance(base::WallTime now);
  // No message becomes ready by itself before this.
  std::optional<base::WallTime> next_due() const { return due_.lower_bound(); }

  // The rules that depend on the queue's type. `strict` is SendCall::strict_deduplication.
  Outcome<> check_kind(const Submission& submission, bool strict) const;
  // The content has passed check_content() and check_kind(). It is delivered only once it is committed.
  Outcome<Sent> send(const Submission& submission, const MessageId& id);
  // Takes a message from another queue, with no limit or deduplication. Unset times mean now.
  void adopt(const Message& message);

  bool has_deliverable() const { return order_.has_next(); }
  bool at_in_flight_limit() const { return count(State::leased) >= max_in_flight; }
  Leases receive(const Demand& demand);
  Outcome<> remove(const Receipt& receipt);
  Outcome<> change_lease(const LeaseChange& change);
  // Takes the message's lease from whoever has it, and returns the new receipt. A drain's lease is not
  // taken, because the message might be both applied and dead-lettered.
  Outcome<Receipt> seize_lease(const Receipt& receipt);
  uint64_t purge();

  // For moves: the owner finds messages, reads them, and erases those that are still as they were.
  Outcome<Located> find_leased(const Receipt& receipt) const;
  std::vector<Located> browse(Sequence first, size_t max_messages, size_t max_bytes) const;
  std::optional<std::string_view> group_of(Sequence sequence) const;
  bool is_movable(Sequence sequence) const;
  void erase(Sequence sequence);

  Statistics statistics();
  // Messages from here on are not on disk yet.
  Sequence synced_end() const { return synced_end_; }
  size_t message_count() const { return slots_.size(); }
  uint64_t next_segment() const { return segments_.next_number(); }
  uint64_t stored_bytes() const { return segments_.live_bytes(); }

  bool has_changes() const { return !records_.empty() || definition_changed_; }
  // Whether further commits would shrink what is stored.
  bool has_upkeep() const { return checkpoint_.has_value() || segments_.wasteful(); }
  Changes seal();
  void committed();

  // After a commit the owner reads these, and it passes each to relocate() just before the next seal().
  std::vector<uint64_t> pick_sparse_segments() { return segments_.pick_sparse(); }
  void relocate(const Segment& segment);

  // The log's rows, in order.
  base::Result<> replay(uint64_t position, std::string_view records);
  base::Result<> finish_replay(base::WallTime now);

 private:
  // A FIFO receive that its caller may repeat.
  struct Attempt {
    base::WallTime received_at;
    std::vector<std::pair<Sequence, uint64_t>> leases;
  };

  // The log is kept short by writing every live thing again, a slice with each commit, and then dropping all
  // that came before.
  struct Checkpoint {
    uint64_t position = 0;
    uint64_t bytes_before = 0;
    Sequence next_message = 0;
    Sequence end_message = 0;
    uint64_t next_id = 0;
    uint64_t end_id = 0;
  };

  uint64_t count(State state) const { return counts_[static_cast<size_t>(state)]; }
  Epoch epoch_of(Sequence sequence) const;
  Slot* find(const Receipt& receipt) const;
  Located locate(Sequence sequence, const Slot& slot) const;
  std::optional<Timeline<&Slot::sent_at>::Entry> oldest();

  Sequence insert(const Message& message, Milliseconds delay);
  void track_age(Sequence sequence, const Slot& slot);
  void set_state(Sequence sequence, Slot& slot, State state, base::WallTime due_at = {});
  void make_due(Sequence sequence, Slot& slot, base::WallTime due_at);
  void lease(Sequence sequence, Slot& slot, Milliseconds duration);
  void select_run(const Demand& demand, size_t delivery_count);
  bool is_exhausted(const Demand& demand, const Slot& slot) const;
  bool repeat_attempt(const Demand& demand, Leases& leases);
  void remember_attempt(std::string_view id, const Leases& leases);
  bool is_repeatable(const Attempt& attempt) const;
  void forget_stale_attempts();

  void record_message(Sequence sequence, const Slot& slot);
  void record_delivery(Sequence sequence, const Slot& slot);
  void record_removal(Sequence sequence);
  void record_epoch(Sequence first, Epoch epoch);
  void record_id(const Deduplication::Entry& entry);
  void record_attempt(std::string_view id, const Attempt& attempt);
  void begin_checkpoint();
  bool continue_checkpoint();
  bool replay_record(Decoder& decoder);
  void replay_message(Decoder& decoder);

  Definition definition_;
  const bool fifo_;
  base::Random random_;
  const Epoch epoch_;
  base::WallTime now_;

  Slots slots_;
  std::array<uint64_t, 4> counts_{};
  Order order_;
  Timeline<&Slot::due_at> due_;
  // Holds only messages that are older than one before them, as dead letters can be.
  Timeline<&Slot::sent_at> out_of_age_order_;
  base::WallTime latest_sent_at_;
  std::map<Sequence, Epoch> epochs_;  // By first sequence.
  Deduplication ids_;
  std::map<std::string, Attempt, std::less<>> attempts_;
  size_t attempts_kept_ = 0;
  std::vector<Sequence> run_;

  Sequence next_sequence_ = 1;
  Sequence synced_end_ = 1;
  Sequence sealed_end_ = 1;

  Segments segments_;
  std::string records_;
  bool definition_changed_ = false;
  uint64_t next_position_ = 0;
  uint64_t log_bytes_ = 0;
  uint32_t checkpoint_count_ = 0;
  std::optional<Checkpoint> checkpoint_;
};

// The rules that hold on every queue. It reads the whole body, so call it outside any lock.
Outcome<> check_content(const Content& content);

}  // namespace stockade::queue
