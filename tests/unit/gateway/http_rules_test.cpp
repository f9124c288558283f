#include <gtest/gtest.h>

#include "base/http_date.h"
#include "service/gateway/router.h"
#include "wire/cache/conditional.h"
#include "wire/cache/sharing.h"

namespace stockade::wire {
namespace {

using Fields = std::vector<base::Header>;

constexpr std::string_view noon = "Sat, 02 Jan 2027 12:00:00 GMT";

std::optional<Sharing> judged(const Fields& response, const SharingRules& rules = {},
                              const Fields& request = {}, int status = 200) {
  return judge_sharing({request, status, response, *base::parse_http_date(noon)}, rules);
}

std::optional<base::Duration> freshness_of(const Fields& response, const SharingRules& rules = {}) {
  const auto sharing = judged(response, rules);
  return sharing ? std::optional(sharing->lifetime - sharing->age) : std::nullopt;
}

TEST(HttpDate, TakesTheThreeFormsAndNothingLooser) {
  EXPECT_EQ(base::format_http_date(*base::parse_http_date(noon)), noon);
  EXPECT_EQ(base::parse_http_date("Saturday, 02-Jan-27 12:00:00 GMT"), base::parse_http_date(noon));
  EXPECT_EQ(base::parse_http_date("Sat Jan  2 12:00:00 2027"), base::parse_http_date(noon));
  for (const char* text : {"0", "Sat, 2 Jan 2027 12:00:00 GMT", "Sat, 02 Jan 2027 12:00:00 UTC",
                           "Sat, 02 Foo 2027 12:00:00 GMT"}) {
    EXPECT_FALSE(base::parse_http_date(text)) << text;
  }
}

TEST(Sharing, TheMostSpecificLifetimeCounts) {
  EXPECT_EQ(freshness_of({{"Cache-Control", "max-age=5, S-MAXAGE=9"}}), 9s);
  EXPECT_EQ(freshness_of({{"Cache-Control", "max-age=5"}, {"CDN-Cache-Control", "max-age=70"}}), 70s);
  EXPECT_EQ(freshness_of({{"Cache-Control", "x=\"a, max-age=1\", max-age=60"}, {"Age", "10, 50"}}), 50s);
  EXPECT_EQ(freshness_of({{"Expires", "Sat, 02 Jan 2027 12:01:00 GMT"}}), 60s);
  EXPECT_EQ(freshness_of({{"Expires", "Fri, 31 Dec 9999 23:59:59 GMT"}}), std::chrono::seconds(1LL << 31));
  EXPECT_EQ(freshness_of({{"Cache-Control", "max-age=5"}}, {.ttl = 1h}), 5s);
}

TEST(Sharing, ASilentOriginNeedsARouteThatSpeaks) {
  const Fields silent{{"Last-Modified", "Sat, 02 Jan 2027 02:00:00 GMT"}};
  EXPECT_EQ(freshness_of(silent), std::nullopt);
  EXPECT_EQ(freshness_of(silent, {.heuristic_freshness = true}), 1h);
  EXPECT_EQ(freshness_of(silent, {.ttl = 5s}), 5s);
  EXPECT_TRUE(judged(silent, {.ttl = 0s})->joinable);
  EXPECT_FALSE(judged(silent, {.ttl = 5s}, {}, 302));
}

TEST(Sharing, NoRouteOverridesARefusal) {
  const std::vector<Fields> refusals{{{"Cache-Control", "private=\"x\", max-age=60"}},
                                     {{"Cache-Control", "no-store"}, {"CDN-Cache-Control", "max-age=60"}},
                                     {{"Cache-Control", "public, max-age=60"}, {"Set-Cookie", "a=b"}},
                                     {{"Cache-Control", "max-age=abc"}},
                                     {{"Pragma", "no-cache"}},
                                     {{"Expires", "0"}},
                                     {{"Vary", "Accept, *"}}};
  for (const Fields& response : refusals) {
    EXPECT_FALSE(judged(response, {.ttl = 1h, .stale_while_revalidate = 1h, .stale_if_error = 1h}))
        << response[0].value;
  }
}

TEST(Sharing, CredentialsJoinTheKeyUnlessTheOriginSaysPublic) {
  const Fields cookie{{"Cookie", "a=1"}};
  const Fields bearer{{"Authorization", "Bearer a"}};
  EXPECT_NE(judged({{"Cache-Control", "max-age=60"}}, {}, cookie)->variance.selector(cookie), "");
  EXPECT_FALSE(judged({{"Cache-Control", "max-age=60"}}, {}, bearer));
  EXPECT_EQ(judged({{"Cache-Control", "s-maxage=60"}}, {}, bearer)->variance.selector(bearer), "");
  EXPECT_NE(judged({}, {.ttl = 1s, .ignore_headers = {"cookie"}}, cookie)->variance.selector(cookie), "");
}

TEST(Variance, TellsAnAbsentHeaderFromAnEmptyOne) {
  const Variance variance{.vary = {"accept-encoding", "x-a"}};
  EXPECT_NE(variance.selector(Fields{{"X-A", ""}}), variance.selector({}));
  EXPECT_EQ(variance.selector(Fields{{"X-A", "1"}, {"x-a", "2"}}),
            variance.selector(Fields{{"X-A", "1, 2"}}));
  EXPECT_EQ(variance.selector(Fields{{"Accept-Encoding", "GZIP, br"}}),
            variance.selector(Fields{{"Accept-Encoding", "gzip,br"}}));
}

TEST(Conditional, Ranges) {
  using Kind = Selection::Kind;
  const std::vector<std::tuple<std::string_view, Kind, uint64_t, uint64_t>> cases{
      {"bytes=0-0", Kind::range, 0, 1},
      {"bytes=8-99", Kind::range, 8, 2},
      {"bytes=3-", Kind::range, 3, 7},
      {"bytes=-99", Kind::range, 0, 10},
      {"bytes=10-", Kind::unsatisfiable, 0, 0},
      {"bytes=-0", Kind::unsatisfiable, 0, 0},
      {"bytes=5-2", Kind::whole, 0, 0},
      {"bytes=0-1,4-5", Kind::whole, 0, 0},
      {"bytes=-", Kind::whole, 0, 0},
      {"lines=0-1", Kind::whole, 0, 0},
      {"bytes=0-18446744073709551615", Kind::range, 0, 10}};
  for (const auto& [range, kind, offset, length] : cases) {
    const Fields request{{"Range", range}};
    const Selection selection = select({"GET", "/", request}, 200, {}, 10);
    EXPECT_EQ(std::tie(selection.kind, selection.offset, selection.length), std::tie(kind, offset, length))
        << range;
  }
}

TEST(Router, FindsEveryMatchInOrder) {
  gateway::Router router;
  size_t index = 0;
  for (const char* text : {"/a/{x}", "/a/b", "/a/*", "/", "/*", "/a/b/"})
    router.add(*gateway::PathPattern::parse(text), index++);
  EXPECT_EQ(router.match("/a/%62"), (std::vector<size_t>{0, 1, 2, 4}));
  EXPECT_EQ(router.match("/a/"), (std::vector<size_t>{2, 4}));
  EXPECT_EQ(router.match("/a/b/"), (std::vector<size_t>{2, 4, 5}));
  EXPECT_EQ(router.match("/"), (std::vector<size_t>{3, 4}));
  for (const char* text : {"a", "/a*", "/{x}.json", "/{x}/{x}", "/:id", "/a?b"})
    EXPECT_FALSE(gateway::PathPattern::parse(text)) << text;
}

}  // namespace
}  // namespace stockade::wire
