#include <gtest/gtest.h>

#include "service/drain/aws/shared_files.h"
#include "service/drain/http_result.h"

namespace stockade::drain {
namespace {

TEST(DrainRetryAfter, IsHonouredForAnHourAtMost) {
  const base::WallTime now{};
  EXPECT_EQ(parse_retry_after("3599", now), 3599s);
  EXPECT_EQ(parse_retry_after("4000000000", now), 1h);
  EXPECT_EQ(parse_retry_after("Thu, 01 Jan 1970 00:59:00 GMT", now), 59min);
  EXPECT_EQ(parse_retry_after("Fri, 31 Dec 9999 23:59:59 GMT", now), 1h);
  EXPECT_EQ(parse_retry_after("soon", now), 0s);
}

TEST(DrainProfile, ANameMayBeQuotedAsTheAwsCliWritesIt) {
  const std::string_view config =
      "[profile 'my work']\nkey = 1\n[profile\t\"other\"]\nkey = 2\n[my work]\nkey = 3";
  EXPECT_EQ(read_profile("my work", config, "")["key"], "1");
  EXPECT_EQ(read_profile("other", config, "")["key"], "2");
}

}  // namespace
}  // namespace stockade::drain
