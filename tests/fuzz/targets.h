#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stockade::fuzz {

// Feeds any bytes to a parser, and aborts if what comes out breaks a rule.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  // Where the fuzzer starts. The unit tests run them too, so an input that once failed belongs here.
  std::vector<std::string> (*seeds)();
};

extern const Target http_framing;
extern const Target cache_rules;
extern const Target sqs_json;
extern const Target sqs_query;
extern const Target sigv4;
extern const Target sql_wrapping;
extern const Target journal_records;
extern const Target configuration;

std::span<const Target* const> all_targets();

}  // namespace stockade::fuzz
