#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <utility>

#include "queue/queue.h"

namespace stockade::queue {

// For tests that can be asked to run for longer.
inline uint64_t count_from_environment(const char* variable, uint64_t usual) {
  const char* wanted = secure_getenv(variable);
  return base::parse_number<uint64_t>(wanted != nullptr ? wanted : "").value_or(usual);
}

// What a journal holds of one queue.
struct StoredRows {
  std::string definition;
  std::map<uint64_t, std::string> log;
  std::map<uint64_t, std::shared_ptr<const std::string>> segments;

  // False if a row is written twice, or a segment is dropped that is not there.
  bool apply(const Changes& changes) {
    bool sound = true;
    if (changes.definition) definition = *changes.definition;
    for (const uint64_t number : changes.dropped_segments) sound &= segments.erase(number) == 1;
    for (const auto& [number, bytes] : changes.segments) sound &= segments.emplace(number, bytes).second;
    log.erase(log.begin(), log.lower_bound(changes.drop_records_below.value_or(0)));
    return sound && (changes.records.empty() || log.emplace(changes.position, changes.records).second);
  }

  bool replay_into(Queue& queue, base::WallTime now) const {
    return std::ranges::all_of(
               log, [&](const auto& row) { return queue.replay(row.first, row.second).has_value(); }) &&
           queue.finish_replay(now).has_value();
  }

  size_t bytes() const {
    size_t total = 0;
    for (const auto& row : log) total += row.second.size();
    for (const auto& row : segments) total += row.second->size();
    return total;
  }
};

// A queue, its rows in memory, and a clock.
class StoredQueue {
 public:
  StoredQueue(const std::string& name, QueueSettings settings, uint64_t seed = 1) : random_(seed) {
    Definition definition{.name = name, .identity = 7, .settings = std::move(settings)};
    queue_ = std::make_unique<Queue>(definition, random_.next());
    queue_->save_definition(definition);
    queue_->advance(now_);
    commit();
  }

  Queue* operator->() { return queue_.get(); }
  base::WallTime now() const { return now_; }
  void pass(Milliseconds time) { queue_->advance(now_ += time); }

  Outcome<Sent> send(const Submission& submission) {
    return queue_->send(submission, MessageId::draw(random_));
  }

  std::vector<Message> receive(const Demand& demand) {
    std::vector<Message> messages;
    for (Located& located : queue_->receive(demand).delivered) {
      EXPECT_TRUE(located.fill(rows_.segments.at(located.location.segment())));
      messages.push_back(located.message);
    }
    return messages;
  }

  void commit() {
    for (const Segment& segment : std::exchange(sparse_, {})) queue_->relocate(segment);
    EXPECT_TRUE(rows_.apply(queue_->seal()));
    queue_->committed();
    for (const uint64_t number : queue_->pick_sparse_segments())
      sparse_.push_back({number, rows_.segments.at(number)});
  }

  // Loses all that is not committed.
  void restart() {
    sparse_.clear();
    queue_ = std::make_unique<Queue>(decode_definition(rows_.definition).value(), random_.next());
    EXPECT_TRUE(rows_.replay_into(*queue_, now_));
    queue_->advance(now_);
  }

  StoredRows& rows() { return rows_; }

 private:
  base::Random random_;
  base::WallTime now_{1'700'000'000s};
  std::unique_ptr<Queue> queue_;
  StoredRows rows_;
  std::vector<Segment> sparse_;
};

}  // namespace stockade::queue
