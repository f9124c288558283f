// Clients, a slow and failing disk, clock jumps and crashes, around the real queue code. A source queue and
// its dead-letter queue are owned as the broker owns them, and the promises are checked after every event. A
// seed replays its whole run. STOCKADE_SIM_SEEDS sets how many are tried.

#include <functional>
#include <set>

#include "unit/queue/stored_queue.h"

namespace stockade::queue {
namespace {

// Mistakes that an owner could make, which the checks must catch.
enum class PlantedBug {
  none,
  acknowledges_before_the_sync,
  delivers_before_the_sync,
  answers_a_fifo_receive_before_the_sync,
  acknowledges_a_duplicate_at_once,
  commits_a_move_in_two_steps,
  carries_on_after_a_failed_write,
};

class QueueWorld {
 public:
  QueueWorld(uint64_t seed, PlantedBug bug) : random_(seed), bug_(bug), fifo_(seed % 2 == 0) { recover(); }

  // Returns the first broken promise, or nothing.
  std::string run(int steps) {
    for (int step = 0; step < steps && broken_.empty(); ++step) {
      for (const auto& queue : queues_) queue->advance(now_);
      const uint64_t choice = random_.below(100);
      if (choice < 22)
        send();
      else if (choice < 42)
        receive();
      else if (choice < 58)
        remove();
      else if (choice < 88)
        work_the_disk();
      else if (choice < 96)
        now_ += Milliseconds(random_.below(3000));
      else if (choice < 97)
        now_ += Milliseconds(random_.below(20'000)) - 10s;
      else
        recover();
    }
    if (broken_.empty()) recover();
    return broken_;
  }

 private:
  using Answer = std::function<void()>;

  // What clients know of one message.
  struct Known {
    bool sent = false;
    bool deleting = false;
    bool deleted = false;
    uint32_t receives = 0;  // Made, whether or not they were answered.
    uint32_t highest_count_seen = 0;
  };

  void expect(bool holds, std::string_view promise) {
    if (!holds && broken_.empty()) broken_ = promise;
  }

  Queue& source() { return *queues_[0]; }

  void after_sync(const Answer& answer, bool at_once) {
    if (at_once) return answer();
    waiting_.push_back(answer);
  }

  // A producer that had no answer sends the same message again, under the same id.
  void send() {
    const bool again = !known_.empty() && !known_.back().sent && random_.below(4) != 0;
    if (!again) known_.emplace_back();
    const size_t number = known_.size() - 1;
    const std::string body = std::to_string(number);
    const Sent sent =
        source()
            .send({{body, fifo_ ? std::to_string(number % 3) : "", body}}, MessageId::draw(random_))
            .value();
    after_sync([this, number] { known_[number].sent = true; },
               bug_ == PlantedBug::acknowledges_before_the_sync ||
                   (bug_ == PlantedBug::acknowledges_a_duplicate_at_once && sent.duplicate));
  }

  // Returns the message's number.
  std::optional<size_t> read(size_t queue, Located& located) {
    const auto& segments = disk_[queue].segments;
    const auto segment = segments.find(located.location.segment());
    expect(segment != segments.end() && located.fill(segment->second), "only what is on disk is delivered");
    return base::parse_number<size_t>(located.message.content.body);
  }

  void receive() {
    Leases leases = source().receive(
        {.max_messages = 1 + random_.below(4), .visibility_timeout = 2s, .may_dead_letter = true});
    for (Located& located : leases.exhausted) {
      if (!read(0, located)) return;
      expect(located.message.receives == source().settings().max_receives,
             "a dead letter has used its receives");
      queues_[1]->adopt(located.message);
      source().erase(located.message.receipt.sequence);
    }
    std::set<Sequence> taken;
    for (Located& located : leases.delivered) {
      const auto number = read(0, located);
      if (!number) return;
      Known& known = known_[*number];
      expect(!known.deleted, "a deleted message stays deleted");
      expect(located.message.receives <= ++known.receives, "a receive count is never too high");
      if (fifo_) check_order(located.message, taken);
      taken.insert(located.message.receipt.sequence);
      after_sync(
          [this, number = *number, message = located.message] { take_delivery(number, message); },
          leases.exhausted.empty() && (!fifo_ || bug_ == PlantedBug::answers_a_fifo_receive_before_the_sync));
    }
  }

  // Every earlier message of its group that is still there must have been leased along with it.
  void check_order(const Message& message, const std::set<Sequence>& taken) {
    for (Located& earlier : source().browse(0, SIZE_MAX, SIZE_MAX)) {
      if (earlier.message.receipt.sequence >= message.receipt.sequence || !read(0, earlier)) return;
      if (earlier.message.content.group != message.content.group) continue;
      expect(taken.contains(earlier.message.receipt.sequence), "a group is delivered in order");
    }
  }

  void take_delivery(size_t number, const Message& message) {
    const uint32_t before = std::exchange(known_[number].highest_count_seen, message.receives);
    expect(!fifo_ || message.receives > before, "a FIFO receive is never forgotten");
    held_.emplace_back(number, message.receipt);
  }

  void remove() {
    if (held_.empty()) return;
    std::swap(held_[random_.below(held_.size())], held_.back());
    const auto [number, receipt] = held_.back();
    held_.pop_back();
    const size_t before = source().message_count();
    if (!source().remove(receipt) || source().message_count() == before) return;
    known_[number].deleting = true;
    after_sync([this, number = number] { known_[number].deleted = true; },
               bug_ == PlantedBug::acknowledges_before_the_sync);
  }

  // A commit takes three turns, so that anything can happen between them.
  void work_the_disk() {
    if (batch_.empty()) {
      for (const auto& queue : queues_) batch_.push_back(queue->seal());
      answers_ = std::exchange(waiting_, {});
      if (bug_ == PlantedBug::delivers_before_the_sync) source().committed();
    } else if (written_ < batch_.size()) {
      write();
    } else {
      for (const auto& queue : queues_) queue->committed();
      for (const Answer& answer : std::exchange(answers_, {})) answer();
      batch_.clear();
      written_ = 0;
    }
  }

  // A write that fails may have happened all the same.
  void write() {
    const bool fails = random_.below(20) == 0;
    const size_t end = bug_ == PlantedBug::commits_a_move_in_two_steps ? written_ + 1 : batch_.size();
    const bool happens = !fails || random_.below(2) == 0;
    for (; written_ < end; ++written_) {
      if (happens) expect(disk_[written_].apply(batch_[written_]), "rows are written and dropped once");
    }
    if (fails && bug_ != PlantedBug::carries_on_after_a_failed_write) recover();
  }

  void recover() {
    waiting_.clear();
    answers_.clear();
    batch_.clear();
    written_ = 0;
    std::vector<size_t> copies(known_.size());
    for (size_t i = 0; i < queues_.size(); ++i) {
      queues_[i] =
          std::make_unique<Queue>(Definition{.name = fifo_ ? "q.fifo" : "q",
                                             .settings = {.max_receives = 2, .deduplication_window = 24h}},
                                  random_.next());
      expect(disk_[i].replay_into(*queues_[i], now_), "the log replays");
      if (!broken_.empty()) return;
      for (Located& located : queues_[i]->browse(0, SIZE_MAX, SIZE_MAX)) {
        if (const auto number = read(i, located)) ++copies[*number];
      }
    }
    for (size_t number = 0; number < known_.size(); ++number) {
      const Known& known = known_[number];
      expect(copies[number] >= (known.sent && !known.deleting ? 1 : 0),
             "an acknowledged message is not lost");
      expect(copies[number] <= (known.deleted ? 0 : 1), "a message is not copied or brought back");
    }
  }

  base::Random random_;
  const PlantedBug bug_;
  const bool fifo_;
  base::WallTime now_{1'700'000'000s};
  std::string broken_;

  std::array<std::unique_ptr<Queue>, 2> queues_;
  std::array<StoredRows, 2> disk_;
  std::vector<Changes> batch_;
  size_t written_ = 0;
  std::vector<Answer> answers_;  // Of `batch_`.
  std::vector<Answer> waiting_;

  std::vector<Known> known_;
  std::vector<std::pair<size_t, Receipt>> held_;
};

constexpr int steps_a_run = 400;

TEST(QueueSimulation, KeepsItsPromises) {
  const uint64_t seeds = count_from_environment("STOCKADE_SIM_SEEDS", 300);
  for (uint64_t seed = 1; seed <= seeds; ++seed) {
    ASSERT_EQ(QueueWorld(seed, PlantedBug::none).run(steps_a_run), "") << "seed " << seed;
  }
}

TEST(QueueSimulation, CatchesEachPlantedBug) {
  using enum PlantedBug;
  for (const PlantedBug bug :
       {acknowledges_before_the_sync, delivers_before_the_sync, answers_a_fifo_receive_before_the_sync,
        acknowledges_a_duplicate_at_once, commits_a_move_in_two_steps, carries_on_after_a_failed_write}) {
    uint64_t seed = 1;
    while (seed <= 300 && QueueWorld(seed, bug).run(steps_a_run).empty()) ++seed;
    EXPECT_LE(seed, 300) << "bug " << static_cast<int>(bug) << " went unnoticed";
  }
}

}  // namespace
}  // namespace stockade::queue
