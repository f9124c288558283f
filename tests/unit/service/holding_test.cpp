#include "service/drain/holding.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/random.h"

namespace stockade::drain {
namespace {

TEST(DrainHolding, ARedeliveryKeepsItsPlaceAndAGroupWaitsForItsHead) {
  const base::Instant now(1h);
  Holding holding(true);
  for (const char* id : {"a1", "b1", "a2", "a1"}) holding.add({{.id = id, .group = {id[0]}}, "handle"}, now);
  EXPECT_EQ(holding.ready(10, now).size(), 3);
  holding.take(holding.at("a1"));
  holding.rest(holding.at("a1"), now + 1s);
  ASSERT_EQ(holding.ready(10, now).size(), 1);
  EXPECT_EQ(holding.ready(10, now)[0]->message->id, "b1");
  holding.erase("a1");
  EXPECT_EQ(holding.ready(10, now).size(), 2);
}

struct HeldMessage {
  std::string id;
  std::string group;
  base::Instant due_at;
  bool taken = false;
};

// Each line is a FIFO group, or the whole of a standard queue.
using ReadyLines = std::map<std::string, std::vector<std::string>>;

ReadyLines ready_by_scanning(const std::vector<HeldMessage>& held, bool fifo, base::Instant now) {
  ReadyLines lines;
  std::set<std::string> blocked;
  for (const HeldMessage& message : held) {
    if (message.taken || message.due_at > now) {
      if (fifo) blocked.insert(message.group);
    } else if (!blocked.contains(message.group)) {
      lines[fifo ? message.group : ""].push_back(message.id);
    }
  }
  return lines;
}

void compare_with_scanning(uint64_t seed, bool fifo) {
  base::Random random(seed);
  base::Instant now(1h);
  Holding holding(fifo);
  std::vector<HeldMessage> held;
  for (int step = 0; step < 400; ++step) {
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step << ", FIFO " << fifo);
    now += random.between(0s, 1s);
    const uint64_t action = held.empty() ? 0 : random.below(4);
    const auto any = held.begin() + static_cast<ptrdiff_t>(random.below(held.size()));
    if (action == 0) {
      held.push_back({std::to_string(step), std::to_string(random.below(3))});
      holding.add({{.id = held.back().id, .group = held.back().group}, "handle"}, now);
    } else if (action == 1) {
      const size_t most = random.below(4);
      const auto batch = holding.ready(most, now);
      ASSERT_EQ(batch.size(), std::min(most, holding.ready(SIZE_MAX, now).size()));
      for (Holding::Entry* entry : batch) {
        holding.take(*entry);
        std::ranges::find(held, entry->message->id, &HeldMessage::id)->taken = true;
      }
    } else if (action == 2 && std::exchange(any->taken, false)) {
      any->due_at = now + static_cast<int>(random.below(8)) * 1s;
      holding.rest(holding.at(any->id), any->due_at);
    } else if (action == 3 && random.below(4) > 0) {
      holding.erase(any->id);
      held.erase(any);
    }

    ReadyLines lines;
    for (const Holding::Entry* entry : holding.ready(SIZE_MAX, now))
      lines[fifo ? entry->message->group : ""].push_back(entry->message->id);
    ASSERT_EQ(lines, ready_by_scanning(held, fifo, now));
    base::Instant next_due = base::Instant::max();
    for (const HeldMessage& message : held) {
      if (message.due_at > now) next_due = std::min(next_due, message.due_at);
    }
    ASSERT_EQ(holding.next_due().value_or(base::Instant::max()), next_due);
  }
}

TEST(DrainHolding, FindsWhatAScanOfEveryMessageWould) {
  for (uint64_t seed = 0; seed < 30 && !HasFailure(); ++seed) compare_with_scanning(seed, seed % 2 == 0);
}

}  // namespace
}  // namespace stockade::drain
