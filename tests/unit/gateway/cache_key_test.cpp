#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "wire/cache/accept.h"
#include "wire/cache/normalization.h"
#include "wire/cache/variance.h"

namespace stockade::wire {
namespace {

using HeaderList = std::vector<base::Header>;

RequestNormalizer make_default_normalizer() {
  return {get_tracking_parameters(), get_analytics_cookies(), {}};
}

std::optional<char> classify(std::string_view value) {
  return classify_accept_encoding(HeaderList{{"Accept-Encoding", value}});
}

std::string rank_languages(std::string_view value) {
  std::string ranking;
  append_language_ranking(value, ranking);
  return ranking;
}

TEST(NamePatterns, MatchWholeNamesWithOneWildcard) {
  const NamePatterns patterns({"_ga", "mp_*_mixpanel", "*-x", "t"});
  for (const char* name : {"_ga", "mp_1_mixpanel", "a-x", "t"}) EXPECT_TRUE(patterns.matches(name)) << name;
  for (const char* name : {"", "_g", "_gat", "_GA", "mp_mixpanel", "tt"})
    EXPECT_FALSE(patterns.matches(name)) << name;
}

TEST(RequestNormalizer, RemovesTrackingParametersInAnyPositionAndKeepsTheRestAsItIs) {
  const RequestNormalizer normalizer = make_default_normalizer();
  EXPECT_EQ(normalizer.normalize_target("/p?utm_source=a&z=%41&fbclid=b&a&gclid"), "/p?z=%41&a");
  EXPECT_EQ(normalizer.normalize_target("/p?utm_medium=a"), "/p");
  for (const char* target :
       {"/p", "/p?", "/p?b=1&&a=2&", "/utm_a?q=utm_b", "/p?utm_a=1;id=2", "/p?t=1&sid=2"})
    EXPECT_EQ(normalizer.normalize_target(target), target);
}

TEST(RequestNormalizer, RemovesAnalyticsCookiesFromEveryCookieHeader) {
  const HeaderList headers{{"Cookie", "_ga=1;id=2"}, {"Accept", "*/*"}, {"cookie", "x=_gid=3; _gid=4"}};
  const NormalizedRequest request = make_default_normalizer().normalize_request({"GET", "/", headers}, false);
  EXPECT_EQ(request.ignored, Ignored::cookies);
  EXPECT_EQ(base::HeaderBlock(request.headers).lines(), "Cookie: id=2; x=_gid=3\r\nAccept: */*\r\n");
}

TEST(AcceptEncoding, ClassesDifferOnlyInWhatAClientCanDecode) {
  EXPECT_EQ(classify("gzip, deflate, br"), classify("BR;q=1.0,gzip;q=0.5"));
  EXPECT_EQ(classify("gzip;q=0.000"), classify("identity"));
  EXPECT_EQ(classify("*, br;q=0"), classify("gzip, zstd"));
  EXPECT_NE(classify("gzip"), classify("gzip, br"));
  EXPECT_NE(classify("gzip"), classify("gzip, identity;q=0"));
  EXPECT_NE(classify(""), classify_accept_encoding({}));
}

TEST(AcceptLanguage, WeightsCountOnlyThroughTheirOrder) {
  EXPECT_EQ(rank_languages("en-US,en;q=0.9"), rank_languages("en-us, en; q=0.5"));
  for (const char* other : {"en,de", "de,en;q=0.5", "en,de;q=0", "en;q=0.1,de"})
    EXPECT_NE(rank_languages("en,de;q=0.5"), rank_languages(other)) << other;
}

TEST(CredentialHeaders, AreRecognizedByName) {
  for (const char* name :
       {"Cookie", "X-Api-Key", "Private-Token", "REMOTE_USER", "X-Org-Id", "X-Uid", "X-Client-Id"})
    EXPECT_TRUE(is_credential_header(name)) << name;
  for (const char* name : {"User-Agent", "Sec-Fetch-User", "Keep-Alive", "Origin", "X-Requested-With",
                           "True-Client-IP", "CF-Connecting-IP", "X-Amzn-Trace-Id", "X-Guid", "Content-Type"})
    EXPECT_FALSE(is_credential_header(name)) << name;
}

TEST(CredentialHeaders, AreRecognizedAmongManySimilarAndLongNames) {
  for (size_t index = 0; index < 4'000; ++index) {
    const std::string suffix = std::to_string(index % 1'000) + std::string(index % 50, 'x');
    EXPECT_TRUE(is_credential_header("X-User-" + suffix));
    EXPECT_FALSE(is_credential_header("X-Uzer-" + suffix));
  }
}

}  // namespace
}  // namespace stockade::wire
