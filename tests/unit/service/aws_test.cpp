#include <gtest/gtest.h>

#include "service/drain/aws/partitions.h"
#include "service/drain/aws/redaction.h"

namespace stockade::drain {
namespace {

TEST(AwsPartitions, FindsTheRegionOfEveryPartitionsEndpoints) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"sqs.eu-west-1.amazonaws.com", "eu-west-1"},
      {"SQS.EU-WEST-1.AMAZONAWS.COM.", "eu-west-1"},
      {"sqs-fips.us-east-2.api.aws", "us-east-2"},
      {"sqs.us-gov-west-1.amazonaws.com", "us-gov-west-1"},
      {"vpce-1a2b.sqs.ap-south-1.vpce.amazonaws.com", "ap-south-1"},
      {"queue.amazonaws.com", "us-east-1"},
      {"cn-north-1.queue.amazonaws.com.cn", "cn-north-1"},
      {"sqs.cn-north-1.api.amazonwebservices.com.cn", "cn-north-1"},
      {"sqs.eusc-de-east-1.amazonaws.eu", "eusc-de-east-1"},
      {"sqs.us-iso-east-1.c2s.ic.gov", "us-iso-east-1"},
      {"sqs.us-isob-east-1.sc2s.sgov.gov", "us-isob-east-1"},
      {"sqs.eu-isoe-west-1.cloud.adc-e.uk", "eu-isoe-west-1"},
      {"sqs.us-isof-south-1.csp.hci.ic.gov", "us-isof-south-1"},
      {"sqs.internal.example", "none"},
      {"sqs.eu-west-1.amazonaws.com.example", "none"}};
  for (const auto& [host, expected] : cases)
    EXPECT_EQ(parse_sqs_region(host).value_or("none"), expected) << host;
}

TEST(AwsPartitions, UsesTheStsEndpointOfTheRegionsPartition) {
  EXPECT_EQ(get_sts_url("us-gov-west-1"), "https://sts.us-gov-west-1.amazonaws.com");
  EXPECT_EQ(get_sts_url("cn-north-1"), "https://sts.cn-north-1.amazonaws.com.cn");
  EXPECT_EQ(get_sts_url("us-isob-east-1"), "https://sts.us-isob-east-1.sc2s.sgov.gov");
}

TEST(AwsRedaction, RemovesSecretsAndKeepsTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"ExpiredTokenException in AssumeRoleWithWebIdentity\nRun aws sso login\n",
       "ExpiredTokenException in AssumeRoleWithWebIdentity Run aws sso login"},
      {"AWS_SECRET_ACCESS_KEY is unset", "AWS_SECRET_ACCESS_KEY is unset"},
      {"+ AWS_SECRET_ACCESS_KEY=a$b run", "+ AWS_SECRET_ACCESS_KEY=[redacted] run"},
      {R"({"SessionToken": "a b", "Version": 1})", R"({"SessionToken": "[redacted]", "Version": 1})"},
      {"vault --token abc failed", "vault --token [redacted] failed"},
      {"Authorization: Bearer abc", "Authorization: [redacted] [redacted]"},
      {"https://me:abc@vault/ is down", "https://me:[redacted]@vault/ is down"},
      {"rejected qWeRtYuIoP/aSdFgHjKl+zXcVbNm", "rejected [redacted]"}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(redact_error_text(text), expected);
  EXPECT_EQ(redact_error_text(std::string(10'000, 'x') + " cause").size(), 503);
}

}  // namespace
}  // namespace stockade::drain
