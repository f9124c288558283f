#include "service/drain/aws/partitions.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stockade::drain {
namespace {

struct AwsPartition {
  std::string_view region_prefix;
  std::string_view dns_suffix;
  std::string_view dual_stack_dns_suffix;
};

// The last one has every other region, GovCloud's included.
constexpr auto aws_partitions = std::to_array<AwsPartition>({
    {"cn-", ".amazonaws.com.cn", ".api.amazonwebservices.com.cn"},
    {"eusc-", ".amazonaws.eu", ".api.amazonwebservices.eu"},
    {"us-iso-", ".c2s.ic.gov", ".api.aws.ic.gov"},
    {"us-isob-", ".sc2s.sgov.gov", ".api.aws.scloud"},
    {"eu-isoe-", ".cloud.adc-e.uk", ".api.cloud-aws.adc-e.uk"},
    {"us-isof-", ".csp.hci.ic.gov", ".api.aws.hci.ic.gov"},
    {"", ".amazonaws.com", ".api.aws"},
});

}  // namespace

bool is_aws_host(std::string_view host) {
  std::string name = base::to_lower(host);
  if (name.ends_with('.')) name.pop_back();
  return std::ranges::any_of(aws_partitions, [&](const AwsPartition& partition) {
    return name.ends_with(partition.dns_suffix) || name.ends_with(partition.dual_stack_dns_suffix);
  });
}

// sqs[-fips].REGION.SUFFIX, NAME.sqs.REGION.vpce.SUFFIX, or the legacy [REGION.]queue.SUFFIX.
std::optional<std::string> parse_sqs_region(std::string_view host) {
  if (!is_aws_host(host)) return std::nullopt;
  const std::string name = base::to_lower(host);
  std::string_view previous;
  for (std::string_view rest = name; !rest.empty();) {
    const std::string_view label = base::take_until(rest, '.');
    if (previous == "sqs" || previous == "sqs-fips") return std::string(label);
    if (label == "queue") return std::string(previous.empty() ? "us-east-1" : previous);
    previous = label;
  }
  return std::nullopt;
}

std::string get_sts_url(std::string_view region) {
  const auto* partition = std::ranges::find_if(
      aws_partitions, [&](const AwsPartition& each) { return region.starts_with(each.region_prefix); });
  return fmt::format("https://sts.{}{}", region, partition->dns_suffix);
}

}  // namespace stockade::drain
