// Drives a queue and a naive model of one with the same random calls, commits and crashes.

#include <set>

#include "unit/queue/stored_queue.h"

namespace stockade::queue {
namespace {

constexpr Milliseconds model_retention = 10min;

struct ModelMessage {
  std::string body;
  std::string group;
  base::WallTime sent_at;
  base::WallTime due_at;
  bool synced = false;
  bool leased = false;
  uint32_t receives = 0;
  uint64_t lease = 0;
  Epoch epoch = 0;  // Known from the first receive.
};

struct Model {
  std::map<Sequence, ModelMessage> messages;
  std::map<std::string, std::pair<Sequence, base::WallTime>> ids;
  Sequence next = 1;
};

class Trial {
 public:
  explicit Trial(uint64_t seed)
      : random_(seed),
        fifo_(seed % 2 == 0),
        queue_(fifo_ ? "q.fifo" : "q", {.retention = model_retention}, seed) {}

  void step() {
    const uint64_t choice = random_.below(1000);
    if (choice < 330)
      send();
    else if (choice < 480)
      receive();
    else if (choice < 780)
      remove();
    else if (choice < 830)
      change_lease();
    else if (choice < 900)
      pass_time();
    else if (choice < 990)
      commit();
    else if (choice < 999)
      crash();
    else if (random_.below(4) == 0)
      purge();
    compare_counts();
  }

 private:
  bool is_ready(const ModelMessage& message) const {
    return message.synced && message.due_at <= queue_.now();
  }
  bool is_leased(const ModelMessage& message) const { return message.leased && !is_ready(message); }
  Milliseconds some_time() { return Milliseconds(1 + random_.below(20'000)); }

  void send() {
    ModelMessage message{.body = std::to_string(random_.next()), .sent_at = queue_.now()};
    message.body.append(random_.below(8) == 0 ? random_.below(40'000) : 0, 'x');
    // Long names fill the log, so that checkpoints are frequent.
    if (fifo_ || random_.below(2) == 0)
      message.group.assign(4000, static_cast<char>('a' + random_.below(20)));
    const std::string id = random_.below(4) == 0 ? std::to_string(random_.below(30)) : "";
    const Milliseconds delay = !fifo_ && random_.below(5) == 0 ? some_time() : 0ms;
    const Sent sent = queue_.send({{message.body, message.group, id}, delay}).value();

    const auto first = model_.ids.find(id);
    ASSERT_EQ(sent.duplicate, first != model_.ids.end() && queue_.now() < first->second.second + 5min);
    ASSERT_EQ(sent.sequence, sent.duplicate ? first->second.first : model_.next);
    if (sent.duplicate) return;
    if (!id.empty()) model_.ids[id] = {model_.next, queue_.now()};
    message.due_at = queue_.now() + delay;
    model_.messages[model_.next++] = message;
  }

  // On a FIFO queue, a message may go only if all before it in its group may.
  std::set<Sequence> deliverable() const {
    std::set<Sequence> found;
    std::set<char> blocked;
    for (const auto& [sequence, message] : model_.messages) {
      if (fifo_ && !is_ready(message)) blocked.insert(message.group[0]);
      if (is_ready(message) && !(fifo_ && blocked.contains(message.group[0]))) found.insert(sequence);
    }
    return found;
  }

  void receive() {
    const Demand demand{.max_messages = 1 + random_.below(10), .visibility_timeout = some_time()};
    std::set<Sequence> allowed = deliverable();
    const std::vector<Message> messages = queue_.receive(demand);
    ASSERT_EQ(messages.size(), std::min(demand.max_messages, allowed.size()));
    for (const Message& got : messages) {
      ModelMessage& message = model_.messages.at(got.receipt.sequence);
      const auto in_group = [&](Sequence other) { return model_.messages[other].group == message.group; };
      ASSERT_EQ(std::ranges::find_if(allowed, in_group), allowed.find(got.receipt.sequence));
      ASSERT_EQ(allowed.erase(got.receipt.sequence), 1);
      ASSERT_EQ(got.content.body, message.body);
      ASSERT_EQ(got.sent_at, message.sent_at);
      ASSERT_EQ(got.receives, ++message.receives);
      ASSERT_TRUE(message.epoch == 0 || message.epoch == got.receipt.epoch);
      ASSERT_TRUE(leases_seen_.insert(got.receipt.lease).second);
      message.epoch = got.receipt.epoch;
      message.lease = got.receipt.lease;
      message.leased = true;
      message.due_at = queue_.now() + demand.visibility_timeout;
      receipts_.push_back(got.receipt);
    }
  }

  // Mostly a recent one, and sometimes one that is long out of date.
  Receipt some_receipt() {
    const size_t back =
        random_.below(random_.below(8) == 0 ? receipts_.size() : std::min<size_t>(receipts_.size(), 8));
    std::swap(receipts_[receipts_.size() - 1 - back], receipts_.back());
    const Receipt receipt = receipts_.back();
    if (random_.below(4) != 0) receipts_.pop_back();
    return receipt;
  }

  void remove() {
    if (receipts_.empty()) return;
    const Receipt receipt = some_receipt();
    const auto found = model_.messages.find(receipt.sequence);
    const bool refused = fifo_ && found != model_.messages.end() &&
                         (found->second.lease != receipt.lease || !is_leased(found->second));
    ASSERT_EQ(queue_->remove(receipt).has_value(), !refused);
    if (!refused) model_.messages.erase(receipt.sequence);
  }

  void change_lease() {
    if (receipts_.empty()) return;
    const Receipt receipt = some_receipt();
    const Milliseconds duration = random_.below(3) == 0 ? 0ms : some_time();
    const auto found = model_.messages.find(receipt.sequence);
    const bool holds = found != model_.messages.end() &&
                       (!fifo_ || (found->second.lease == receipt.lease && is_leased(found->second)));
    ASSERT_EQ(queue_->change_lease({receipt, LeaseChange::Action::extend, duration}).has_value(), holds);
    if (!holds) return;
    found->second.due_at = queue_.now() + duration;
    found->second.leased = true;
  }

  void expire() {
    std::erase_if(model_.messages,
                  [this](const auto& pair) { return pair.second.sent_at + model_retention <= queue_.now(); });
  }

  void pass_time() {
    queue_.pass(some_time() / 4);
    expire();
  }

  void commit() {
    queue_.commit();
    for (auto& pair : model_.messages) pair.second.synced = true;
    committed_ = model_;
  }

  void crash() {
    queue_.restart();
    model_ = committed_;
    expire();
  }

  void purge() {
    ASSERT_EQ(queue_->purge(), model_.messages.size());
    model_ = {.next = model_.next};
  }

  void compare_counts() {
    Statistics expected;
    for (const auto& [sequence, message] : model_.messages) {
      if (message.synced)
        ++(is_ready(message) ? expected.available : message.leased ? expected.in_flight : expected.delayed);
    }
    const Statistics actual = queue_->statistics();
    ASSERT_EQ(actual.available, expected.available);
    ASSERT_EQ(actual.in_flight, expected.in_flight);
    ASSERT_EQ(actual.delayed, expected.delayed);
  }

  base::Random random_;
  const bool fifo_;
  StoredQueue queue_;
  Model model_;
  Model committed_;
  std::vector<Receipt> receipts_;
  std::set<uint64_t> leases_seen_;
};

TEST(QueueModel, AgreesThroughCommitsAndCrashes) {
  const uint64_t seeds = count_from_environment("STOCKADE_MODEL_SEEDS", 8);
  for (uint64_t seed = 1; seed <= seeds; ++seed) {
    Trial trial(seed);
    for (int step = 0; step < 4000; ++step) {
      trial.step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
  }
}

}  // namespace
}  // namespace stockade::queue
