#include "fuzz/targets.h"

#include <array>

namespace stockade::fuzz {

std::span<const Target* const> all_targets() {
  static constexpr std::array targets{&http_framing, &cache_rules,  &sqs_json,        &sqs_query,
                                      &sigv4,        &sql_wrapping, &journal_records, &configuration};
  return targets;
}

}  // namespace stockade::fuzz
