#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stockade::drain {

// Whether `host` is under a DNS suffix of any AWS partition.
bool is_aws_host(std::string_view host);

// The region that an SQS endpoint of AWS names. Nothing for any other host.
std::optional<std::string> parse_sqs_region(std::string_view host);

// The regional endpoint of STS, in the partition that `region` belongs to.
std::string get_sts_url(std::string_view region);

}  // namespace stockade::drain
