#include "unit/queue/stored_queue.h"

namespace stockade::queue {
namespace {

Demand up_to(size_t count, Milliseconds lease = 30s) {
  return {.max_messages = count, .visibility_timeout = lease};
}

std::string bodies_of(const std::vector<Message>& messages) {
  std::string joined;
  for (const Message& message : messages) joined += message.content.body;
  return joined;
}

// Each character is a body, and its letter in lower case is the group.
void send_grouped(StoredQueue& queue, std::string_view bodies) {
  for (size_t i = 0; i < bodies.size(); ++i) {
    ASSERT_TRUE(queue.send({{bodies.substr(i, 1), base::to_lower(bodies.substr(i, 1))}}));
  }
  queue.commit();
}

TEST(Queue, DeliversOnlyWhatIsCommitted) {
  StoredQueue queue("q", {});
  ASSERT_TRUE(queue.send({{"a"}}));
  EXPECT_EQ(bodies_of(queue.receive(up_to(1))), "");
  queue.commit();
  EXPECT_EQ(bodies_of(queue.receive(up_to(1))), "a");
}

TEST(Queue, FifoTakesOneGroupFirstAndSendsAnUnlockedGroupToTheBack) {
  StoredQueue queue("q.fifo", {});
  send_grouped(queue, "abAcBa");
  const auto first = queue.receive(up_to(2));
  EXPECT_EQ(bodies_of(first), "aA");
  for (const Message& message : first) ASSERT_TRUE(queue->remove(message.receipt));
  EXPECT_EQ(bodies_of(queue.receive(up_to(10))), "bBca");
}

TEST(Queue, FifoMessagesAreMovableOnlyInTheirGroupsOrder) {
  StoredQueue queue("q.fifo", {});
  send_grouped(queue, "aAb");
  ASSERT_EQ(bodies_of(queue.receive(up_to(1))), "a");
  EXPECT_FALSE(queue->is_movable(1));
  EXPECT_TRUE(queue->is_movable(3));
  queue.pass(30s);
  EXPECT_FALSE(queue->is_movable(2));
  ASSERT_TRUE(queue->is_movable(1));
  queue->erase(1);
  EXPECT_TRUE(queue->is_movable(2));
}

TEST(Queue, AnAttemptIsRepeatedAfterARestartUntilItsMessagesChange) {
  StoredQueue queue("q.fifo", {});
  send_grouped(queue, "aA");
  Demand demand = up_to(10);
  demand.attempt_id = "try";
  const auto first = queue.receive(demand);
  queue.commit();
  queue.restart();
  queue.pass(20s);
  const auto again = queue.receive(demand);
  ASSERT_EQ(again.size(), 2);
  EXPECT_EQ(again[1].receipt, first[1].receipt);
  EXPECT_EQ(again[1].receives, 1);
  queue.pass(20s);
  EXPECT_EQ(queue->statistics().in_flight, 2);
  ASSERT_TRUE(queue->change_lease({first[0].receipt, LeaseChange::Action::extend, 1min}));
  EXPECT_TRUE(queue.receive(demand).empty());
}

TEST(Queue, AQuietTenantPassesANoisyOnesBacklog) {
  StoredQueue queue("q", {});
  send_grouped(queue, std::string(100, 'n') + "qq");
  EXPECT_EQ(bodies_of(queue.receive(up_to(30))), std::string(30, 'n'));
  EXPECT_EQ(bodies_of(queue.receive(up_to(4))), "qqnn");
}

TEST(Queue, D8RetryBackoffSpreadsMessagesThatFailedTogether) {
  StoredQueue queue("q", {.retry_backoff = policy::Backoff{.initial = 20s, .cap = 1min}});
  send_grouped(queue, std::string(200, 'x'));
  ASSERT_EQ(queue.receive(up_to(200, 1s)).size(), 200);
  uint64_t back = 0;
  for (int second = 0; second < 21; ++second) {
    queue.pass(1s);
    const uint64_t before = std::exchange(back, queue->statistics().available);
    EXPECT_LE(back - before, 25);
  }
  EXPECT_EQ(back, 200);
}

TEST(Queue, AManagedLeaseCountsOnlyReportedFailures) {
  StoredQueue queue("q", {});
  send_grouped(queue, "a");
  Demand demand = up_to(1);
  demand.managed = true;
  ASSERT_TRUE(queue->change_lease({queue.receive(demand).at(0).receipt, LeaseChange::Action::release}));
  const Receipt failed = queue.receive(demand).at(0).receipt;
  ASSERT_TRUE(queue->change_lease({failed, LeaseChange::Action::fail, 5s}));
  EXPECT_FALSE(queue->change_lease({failed, LeaseChange::Action::extend, 1h}));
  queue.commit();
  queue.restart();
  EXPECT_TRUE(queue.receive(demand).empty());
  queue.pass(5s);
  EXPECT_EQ(queue.receive(demand).at(0).failures, 1);
}

TEST(Queue, ALeaseCannotBeExtendedPastTwelveHours) {
  StoredQueue queue("q", {});
  send_grouped(queue, "a");
  const Receipt receipt = queue.receive(up_to(1, 2h)).at(0).receipt;
  queue.pass(1h);
  EXPECT_TRUE(queue->change_lease({receipt, LeaseChange::Action::extend, 11h}));
  EXPECT_EQ(queue->change_lease({receipt, LeaseChange::Action::extend, 11h + 1s}).error().code,
            Refusal::lease_too_long);
}

TEST(Queue, ARestoredStoreDoesNotTakeFreshMessagesForOldOnes) {
  StoredQueue queue("q", {});
  const StoredRows backup = queue.rows();
  send_grouped(queue, "a");
  const Receipt old = queue.receive(up_to(1)).at(0).receipt;
  queue.rows() = backup;
  queue.restart();
  send_grouped(queue, "b");
  ASSERT_TRUE(queue->remove(old));
  const Receipt fresh = queue.receive(up_to(1)).at(0).receipt;
  EXPECT_EQ(fresh.sequence, old.sequence);
  EXPECT_NE(fresh.epoch, old.epoch);
}

TEST(Queue, AnOldDeadLetterExpiresBeforeNewerMessagesAheadOfIt) {
  StoredQueue queue("q", {.retention = 1h});
  send_grouped(queue, "a");
  queue->adopt({.content = {"old"}, .sent_at = queue.now() - 59min});
  queue.commit();
  EXPECT_EQ(queue->statistics().oldest_age, 59min);
  queue.pass(1min);
  EXPECT_EQ(bodies_of(queue.receive(up_to(10))), "a");
}

TEST(Queue, SurvivorsDoNotPinTheSpaceOfTheirNeighbours) {
  StoredQueue queue("q", {});
  const std::string body(1000, 'x');
  for (int batch = 0; batch < 400; ++batch) {
    for (int i = 0; i < 50; ++i) ASSERT_TRUE(queue.send({{body}, i == 0 ? 15min : 0min}));
    queue.commit();
    for (const Message& message : queue.receive(up_to(50))) ASSERT_TRUE(queue->remove(message.receipt));
  }
  while (queue->has_changes() || queue->has_upkeep()) queue.commit();
  EXPECT_LT(queue.rows().bytes(), 1500 * base::kib) << "of 20 MB sent, 400 kB is left";
  queue.restart();
  queue.pass(15min);
  EXPECT_EQ(bodies_of(queue.receive(up_to(1000))).size(), 400 * body.size());
}

TEST(Queue, RefusesALogWithAGapOrACutRecord) {
  StoredQueue queue("q", {});
  for (int i = 0; i < 3; ++i) send_grouped(queue, "a");
  const auto& log = queue.rows().log;
  Queue with_gap({.name = "q"}, 1);
  ASSERT_TRUE(with_gap.replay(0, log.at(0)));
  EXPECT_FALSE(with_gap.replay(2, log.at(2)));
  EXPECT_FALSE(Queue({.name = "q"}, 1).replay(0, log.at(0).substr(0, log.at(0).size() - 1)));
}

TEST(MessageText, IsWhatXmlAllows) {
  const std::string long_prefix(40, 'x');
  for (const char* text : {"\t\r\n", "\x7f", "é", "\uD7FF\uE000\uFFFD", "\U0010FFFF"}) {
    EXPECT_TRUE(is_message_text(fmt::format("{0}{1}{0}", long_prefix, text))) << text;
  }
  for (const char* text : {"\x01", "\x1f", "\xff", "\xc3", "\xed\xa0\x80", "\uFFFE", "\uFFFF"}) {
    EXPECT_FALSE(is_message_text(fmt::format("{0}{1}{0}", long_prefix, text))) << text;
    EXPECT_FALSE(is_message_text(text)) << text;
  }
}

TEST(Backoff, DoublesUpToItsCapWithoutOverflow) {
  const policy::Backoff backoff{.initial = 1s, .cap = 1min};
  EXPECT_EQ(backoff.ceiling(1), 1s);
  EXPECT_EQ(backoff.ceiling(6), 32s);
  EXPECT_EQ(backoff.ceiling(7), 1min);
  EXPECT_EQ(backoff.ceiling(UINT64_MAX), 1min);
}

TEST(Queue, AMovedMessageKeepsItsOriginThroughCompactionAndRestart) {
  StoredQueue queue("dead", {});
  const std::string body(1000, 'x');
  queue->adopt({.content = {.body = "moved"}, .origin = {.epoch = 5, .sequence = 700}});
  for (int i = 0; i < 1000; ++i) queue.send({{.body = body}}).value();
  queue.commit();
  for (const Message& message : queue.receive({.max_messages = 1001})) {
    if (message.receipt.sequence % 50 != 1) queue->remove(message.receipt).value();
  }
  const uint64_t first_segment = queue.rows().segments.begin()->first;
  for (int i = 0; i < 20; ++i) queue.commit();
  ASSERT_FALSE(queue.rows().segments.contains(first_segment));
  queue.restart();
  queue.pass(1h);

  const std::vector<Message> messages = queue.receive({.max_messages = 2});
  ASSERT_EQ(messages.size(), 2);
  EXPECT_EQ(messages[0].content.body, "moved");
  EXPECT_EQ(messages[0].origin.epoch, 5);
  EXPECT_EQ(messages[0].origin.sequence, 700);
  EXPECT_EQ(messages[1].origin.epoch, messages[1].receipt.epoch);
  EXPECT_EQ(messages[1].origin.sequence, 51);
}

}  // namespace
}  // namespace stockade::queue
