#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "backend/budget.h"
#include "backend/valkey/endpoint.h"
#include "policy/borrower.h"
#include "policy/purge_index.h"
#include "service/broker/cluster/replay_window.h"
#include "service/cluster/buckets.h"
#include "service/cluster/fill_record.h"
#include "service/gateway/shared_key.h"

namespace stockade::cluster {
namespace {

TEST(Partition, FloorsAndPoolAddUpToTheCeiling) {
  for (size_t nodes = 1; nodes <= 20; ++nodes) {
    for (size_t ceiling = nodes; ceiling <= 200; ++ceiling) {
      const policy::Partition parts(ceiling, nodes);
      ASSERT_GE(parts.floor, 1U);
      ASSERT_EQ(parts.floor * nodes + parts.pool, ceiling);
    }
  }
}

TEST(FairShares, AreMaxMinAndWasteNothing) {
  base::Random random(1);
  for (int round = 0; round < 2000; ++round) {
    const size_t pool = random.below(30);
    std::vector<size_t> needs(1 + random.below(6));
    for (size_t& need : needs) need = random.below(20);
    const std::vector<size_t> shares = policy::fair_shares(pool, needs);
    ASSERT_EQ(std::reduce(shares.begin(), shares.end()),
              std::min(pool, std::reduce(needs.begin(), needs.end())));
    for (size_t node = 0; node < needs.size(); ++node) {
      ASSERT_LE(shares[node], needs[node]);
      ASSERT_TRUE(shares[node] == needs[node] || shares[node] + 1 >= std::ranges::max(shares));
    }
  }
}

TEST(Borrower, KeepsSparePermitsUntilAnotherNeedsThemOrTheLeaseEnds) {
  const base::Instant start(1h);
  policy::Borrower borrower;
  borrower.observe(9, start);
  borrower.on_sent(borrower.request(6, 0, start), start);
  borrower.on_granted(6, 3s, {6, 0}, 0);

  borrower.observe(0, start + 1s);
  EXPECT_EQ(borrower.request(6, 0, start + 1s).ask, 6U);
  borrower.on_granted(6, 3s, {0, 4}, 0);
  EXPECT_EQ(borrower.request(6, 0, start + 1s).ask, 2U);

  borrower.observe(9, start + 3s);
  EXPECT_EQ(borrower.granted(), 0U);
  EXPECT_EQ(borrower.request(6, 5, start + 3s).held, 5U);
}

TEST(Share, LapsesWithoutBeingToldAndRecallsOnlyWhatIsBeyondTheFloor) {
  const auto budget = std::make_shared<backend::Budget>(backend::BudgetSettings{.max_concurrency = 10});
  const auto lane = budget->make_lane();
  const auto acquire = [&] { return lane->try_acquire(); };
  const base::Instant later = base::now() + 1h;
  budget->set_share({.floor = 1, .borrowed = 2, .lapses_at = later, .recalled_at = later});
  auto first = acquire();
  const auto second = acquire();
  ASSERT_TRUE(first && second);

  const base::Instant lapse = base::now() + 1ms;
  budget->set_share({.floor = 1, .borrowed = 2, .lapses_at = lapse, .recalled_at = later});
  while (base::now() < lapse) continue;
  EXPECT_FALSE(acquire());
  EXPECT_FALSE(first->is_recalled());

  budget->set_share({.floor = 1, .borrowed = 2, .lapses_at = lapse, .recalled_at = lapse});
  EXPECT_TRUE(first->is_recalled());
  first->release();
  EXPECT_FALSE(second->is_recalled());
}

TEST(Confirmations, WaitForEveryNodeInWhateverOrderTheWordComes) {
  const base::Instant now(1h);
  int answered = 0;
  Confirmations confirmations;
  const uint64_t ticket = confirmations.on_sent(now);
  confirmations.await([&] { ++answered; });
  confirmations.on_applied("a", {"epoch", 6});
  confirmations.on_appended(ticket, {"epoch", 5}, {"a", "b"});
  confirmations.on_applied("b", {"epoch", 4});
  confirmations.on_applied("b", {"another epoch", 9});
  EXPECT_EQ(answered, 0);
  confirmations.on_applied("b", {"epoch", 5});
  EXPECT_EQ(answered, 1);

  const uint64_t unanswered = confirmations.on_sent(now);
  confirmations.await([&] { ++answered; });
  confirmations.expire(now + Confirmations::patience - 1ms);
  EXPECT_EQ(answered, 1);
  confirmations.expire(now + Confirmations::patience);
  confirmations.on_appended(unanswered, {"epoch", 7}, {"a"});
  confirmations.await([&] { ++answered; });
  EXPECT_EQ(answered, 3);
}

TEST(ReplayWindow, AdmitsEachSerialOnceUnlessItIsTooLate) {
  constexpr uint64_t size = service::ReplayWindow::size;
  base::Random random(3);
  service::ReplayWindow window;
  std::set<uint64_t> admitted{2 * size};
  window.admit(2 * size);
  for (int round = 0; round < 5000; ++round) {
    const uint64_t highest = *admitted.rbegin();
    const uint64_t serial = highest + 3000 - 100 * random.below(random.below(2) == 0 ? 60 : 750);
    ASSERT_EQ(window.admit(serial), serial + size > highest && admitted.insert(serial).second);
  }
  EXPECT_TRUE(window.admit(UINT64_MAX / 2));
  EXPECT_FALSE(window.admit(*admitted.rbegin() + 1));
}

TEST(Buckets, PastTwentyThousandUnreportedOnesANodeKeepsToItsPartOfTheRate) {
  gateway::AdmissionSettings settings;
  settings.rate = {.per_second = 1, .burst = 1000};
  const auto buckets = std::make_shared<Buckets>(std::weak_ptr<Link>(), 3, "scope", settings);
  for (int client = 0; client < 40'000; ++client)
    ASSERT_EQ(buckets->take(std::to_string(client), base::Instant(1h))->left, client < 20'000 ? 999 : 997);
}

TEST(Buckets, WhatWasSpentOnCreditCountsTowardsALoneNodesPart) {
  const base::Instant now(1h);
  gateway::AdmissionSettings settings;
  settings.rate = {.per_second = 1, .burst = 900};
  for (const int on_credit : {0, 1, 7}) {
    const auto buckets = std::make_shared<Buckets>(std::weak_ptr<Link>(), 3, "scope", settings);
    int admitted = 0;
    for (int request = 0; request < 900; ++request) {
      if (request == on_credit) buckets->tick(now);
      if (buckets->take("client", now)->admitted) ++admitted;
    }
    EXPECT_EQ(admitted, 300) << on_credit;
  }
}

TEST(PurgeIndex, NeverMissesAPurgeAndIsExactWhileItHasRoom) {
  struct Purged {
    uint64_t route;
    std::string label;
    bool is_prefix;
  };
  base::Random random(2);
  const auto any_label = [&] { return "/" + std::to_string(random.below(400)); };
  policy::PurgeIndex roomy(base::mib);
  policy::PurgeIndex cramped(2000);
  std::vector<Purged> log;
  while (log.size() < 1000) {
    const Purged& last = log.emplace_back(random.below(3), any_label(), random.below(4) == 0);
    for (auto* index : {&roomy, &cramped}) index->add(log.size(), last.route, last.label, last.is_prefix);
    const uint64_t since = log.size() - random.below(std::min<size_t>(log.size(), 200));
    const std::string label = any_label();
    const bool outdated = std::ranges::any_of(std::span(log).subspan(since), [&](const Purged& purge) {
      return purge.route != 2 && (purge.is_prefix ? label.starts_with(purge.label) : label == purge.label);
    });
    ASSERT_EQ(roomy.outdates(since, 1, label), outdated);
    ASSERT_TRUE(!outdated || cramped.outdates(since, 1, label));
    ASSERT_FALSE(cramped.outdates(log.size(), 1, label));
  }
}

TEST(Seal, OpensOnlyWhatItClosedForTheSamePurpose) {
  const Seal seal("one secret", "reads");
  const std::string sealed = seal.close("a", "content");
  EXPECT_EQ(seal.open("a", sealed), "content");
  EXPECT_EQ(seal.open("a", seal.close("a", "")), "");
  EXPECT_NE(seal.close("a", "content"), sealed);
  EXPECT_FALSE(seal.open("b", sealed));
  EXPECT_FALSE(Seal("another", "reads").open("a", sealed));
  EXPECT_FALSE(Seal("one secret", "queues").open("a", sealed));
  for (size_t at = 0; at < sealed.size(); ++at) {
    std::string damaged = sealed;
    damaged[at] ^= 1;
    EXPECT_FALSE(seal.open("a", damaged));
    EXPECT_FALSE(seal.open("a", sealed.substr(0, at)));
  }
}

TEST(FillRecord, CarriesAResponseWithoutItsSelector) {
  const base::Instant now(1h);
  const base::Header header{"ETag", "\"a\""};
  const gateway::Stored response{
      .status = 404,
      .headers = base::HeaderBlock({&header, 1}),
      .body = std::make_shared<const std::string>("body"),
      .variance = std::make_shared<wire::Variance>(wire::Variance{{"accept"}, true}),
      .selector = "\ncookie:hush",
      .tags = {"tag"},
      .born_at = now - 5s};
  const FillRecord record{.kind = FillRecord::Kind::response, .terms = {.lifetime = {-1s, 2s}}};
  const std::string bytes = record.encode(&response, nullptr, now);
  EXPECT_FALSE(bytes.contains("hush"));

  const auto read = ReadFill::decode(bytes, now + 1h);
  ASSERT_TRUE(read);
  EXPECT_EQ(read->record.terms.lifetime.fresh, -1s);
  EXPECT_EQ(read->response->status, 404);
  EXPECT_EQ(read->response->headers.lines(), response.headers.lines());
  EXPECT_EQ(*read->response->body, "body");
  EXPECT_EQ(*read->response->variance, *response.variance);
  EXPECT_EQ(read->response->tags, response.tags);
  EXPECT_EQ(read->response->born_at, now + 1h - 5s);
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(ReadFill::decode(bytes.substr(0, size), now));
}

TEST(SharedKey, DropsOnlyThisNodesOwnAddress) {
  const auto key = [](std::string_view host, std::string_view listener) {
    return gateway::without_own_address(fmt::format("G{} /a\r", host), *net::Address::parse(listener));
  };
  EXPECT_EQ(key("10.0.0.1:80", "10.0.0.1:80"), key("10.0.0.2:81", "10.0.0.2:81"));
  EXPECT_NE(key("10.0.0.1:80", "10.0.0.1:80"), key("localhost:80", "10.0.0.1:80"));
  EXPECT_EQ(key("10.0.0.9:80", "10.0.0.1:80"), "G10.0.0.9:80 /a\r");
  EXPECT_EQ(key("shop.example:80", "10.0.0.1:80"), "Gshop.example:80 /a\r");
}

TEST(ValkeyEndpoint, ReadsEachPartAndKeepsPasswordsOutOfErrors) {
  EXPECT_EQ(*valkey::Endpoint::parse("valkeys://me:p%40ss@[::1]:7000/2"),
            (valkey::Endpoint{"::1", 7000, "me", "p@ss", 2, true}));
  EXPECT_EQ(*valkey::Endpoint::parse("REDIS://cache/"), valkey::Endpoint{"cache"});
  for (const char* url :
       {"http://:hush@a", "redis://hush@a", "redis://:hush@a/x", "redis://a?password=hush", "a:1"}) {
    const auto parsed = valkey::Endpoint::parse(url);
    ASSERT_FALSE(parsed) << url;
    EXPECT_FALSE(parsed.error().message.contains("hush"));
  }
}

}  // namespace
}  // namespace stockade::cluster
