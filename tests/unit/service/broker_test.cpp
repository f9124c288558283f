#include <atomic>

#include "journal/sqlite_journal.h"
#include "service/broker/local_broker.h"
#include "unit/service/broker_calls.h"

namespace stockade::service {
namespace {

// The real journal, whose commits a test can hold up or fail.
class ScriptedJournal final : public journal::Journal {
 public:
  explicit ScriptedJournal(const std::string& path) : real_(journal::open_sqlite_journal(path).value()) {}

  base::Result<std::vector<std::string>> read_definitions() override { return real_->read_definitions(); }
  base::Result<> read_log(uint64_t identity, const RecordReader& reader) override {
    return real_->read_log(identity, reader);
  }
  base::Result<std::vector<queue::Segment>> read_segments(uint64_t identity, uint64_t first,
                                                          size_t max_bytes) override {
    return real_->read_segments(identity, first, max_bytes);
  }
  Space space() override { return real_->space(); }
  bool shrink() override { return real_->shrink(); }
  base::Result<uint64_t> back_up(const std::string& path) const override { return real_->back_up(path); }

  base::Result<> commit(std::span<const queue::Changes> batch) override {
    stalled.wait(true);
    if (failing) return base::fail("a scripted failure");
    return real_->commit(batch);
  }

  std::atomic<bool> stalled = false;
  std::atomic<bool> failing = false;

 private:
  std::unique_ptr<Journal> real_;
};

class BrokerTest : public testing::Test {
 protected:
  BrokerTest() {
    settings_.declare_drained("jobs");
    // Every body is then read from the disk.
    settings_.store.cache_bytes = 0;
    reopen("store.db");
  }

  void reopen(const std::string& file) {
    broker_.reset();
    auto journal = std::make_unique<ScriptedJournal>(folder_ / file);
    journal_ = journal.get();
    broker_ = LocalBroker::open(settings_, std::move(journal)).value();
    ASSERT_TRUE(describe("jobs"));
  }

  template <class T, class Result, class Call>
  std::future<queue::Outcome<T>> start(Result (Broker::*method)(Call, Broker::Done<T>),
                                       std::type_identity_t<Call> call) {
    return start_call(*broker_, method, std::move(call));
  }

  auto send(std::string_view body, std::string_view key = {}) {
    return start(&Broker::send, {"jobs", {{{.body = body, .deduplication_id = key}}}});
  }
  Broker::Messages lease(const std::string& queue) {
    return start(&Broker::receive, {.queue = queue, .max_messages = 100, .managed = true}).get().value();
  }
  queue::Outcome<QueueInfo> describe(const std::string& queue) {
    return start(&Broker::describe, queue).get();
  }

  StoreFolder folder_;
  BrokerSettings settings_;
  ScriptedJournal* journal_ = nullptr;
  std::unique_ptr<Broker> broker_;
};

TEST_F(BrokerTest, AFailedCommitAcknowledgesNothingAndLosesNothingEarlier) {
  ASSERT_TRUE(send("kept").get());
  journal_->failing = true;
  auto first = send("lost", "key");
  auto duplicate = send("lost", "key");
  EXPECT_EQ(first.get().error().code, queue::Refusal::unavailable);
  EXPECT_EQ(duplicate.get().error().code, queue::Refusal::unavailable);
  journal_->failing = false;
  while (!describe("jobs")) std::this_thread::yield();
  const auto messages = lease("jobs");
  ASSERT_EQ(messages.size(), 1);
  EXPECT_EQ(messages[0].content.body, "kept");
  EXPECT_FALSE(send("again", "key").get()->front()->duplicate);
}

TEST_F(BrokerTest, SendsWaitForTheirCommitWithinABound) {
  settings_.store.max_pending_bytes = 100;
  broker_->apply(settings_);
  journal_->stalled = true;
  auto held = send(std::string(200, 'x'));
  EXPECT_EQ(send("refused").get().error().code, queue::Refusal::overloaded);
  EXPECT_TRUE(lease("jobs").empty());
  EXPECT_EQ(held.wait_for(0s), std::future_status::timeout);
  journal_->stalled = false;
  journal_->stalled.notify_all();
  EXPECT_TRUE(held.get());
}

TEST_F(BrokerTest, AnIdempotencyKeyOutlivesItsMessageAndARestart) {
  const Sent first = send("a", "key").get()->front().value();
  ASSERT_TRUE(start(&Broker::remove, {"jobs", {lease("jobs").at(0).receipt}}).get());
  reopen("store.db");
  EXPECT_EQ(send("a", "key").get()->front()->id, first.id);
  EXPECT_TRUE(lease("jobs").empty());
}

TEST_F(BrokerTest, ADeadLetterKeepsItsCauseAndIsRedrivenUnderAFreshSequence) {
  auto watch = start(&Broker::watch, {"jobs", 1h});
  ASSERT_TRUE(send("bad").get());
  EXPECT_EQ(watch.get(), 1);
  const queue::Message leased = lease("jobs").at(0);
  ASSERT_TRUE(start(&Broker::dead_letter, {"jobs", {{leased.receipt, "no such column"}}}).get()->front());
  reopen("store.db");
  const queue::Message dead = start(&Broker::peek, {"jobs-dlq"}).get()->at(0);
  EXPECT_EQ(dead.id, leased.id);
  EXPECT_EQ(dead.content.cause, "no such column");

  ASSERT_TRUE(start(&Broker::start_move, {"jobs-dlq"}).get());
  EXPECT_EQ(start(&Broker::watch, {"jobs", 1h}).get(), 1);
  EXPECT_GT(lease("jobs").at(0).receipt.sequence, leased.receipt.sequence);
}

TEST_F(BrokerTest, ABackupOpensAsAStoreAndOverwritesNothing) {
  ASSERT_TRUE(send("before").get());
  ASSERT_TRUE(start(&Broker::back_up, folder_ / "copy.db").get());
  ASSERT_TRUE(send("after").get());
  EXPECT_FALSE(start(&Broker::back_up, folder_ / "copy.db").get());
  reopen("copy.db");
  const auto messages = lease("jobs");
  ASSERT_EQ(messages.size(), 1);
  EXPECT_EQ(messages[0].content.body, "before");
}

}  // namespace
}  // namespace stockade::service
