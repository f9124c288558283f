#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/http.h"

namespace stockade::wire {

// The built-in values of `ignore_query` and `ignore_cookies`. docs/http.md lists them.
std::vector<std::string> get_tracking_parameters();
std::vector<std::string> get_analytics_cookies();

// Case-sensitive names, each with at most one "*" that matches any text.
class NamePatterns {
 public:
  explicit NamePatterns(const std::vector<std::string>& patterns);

  bool matches(std::string_view name) const;

 private:
  struct Pattern {
    std::string prefix;
    std::string suffix;
    bool has_wildcard = false;

    bool matches(std::string_view name) const;
  };

  // Most names start with an underscore, so a bucket is chosen by the first three bytes.
  static constexpr size_t hashed_prefix_size = 3;
  static constexpr size_t bucket_count = 64;
  static size_t get_bucket_index(std::string_view name);

  std::array<std::vector<Pattern>, bucket_count> buckets_;
  std::vector<Pattern> short_prefix_patterns_;
};

// What normalization removed from a request.
enum class Ignored : uint8_t { nothing, cookies, query /* And perhaps cookies. */ };

struct NormalizedRequest : base::RequestHead {
  Ignored ignored = Ignored::nothing;
  bool has_bypass_cookie = false;
};

// Removes what a route leaves out of its cache keys. All else keeps its order and its spelling, because an
// origin may depend on either. Thread-safe.
class RequestNormalizer {
 public:
  RequestNormalizer(const std::vector<std::string>& ignore_query,
                    const std::vector<std::string>& ignore_cookies,
                    const std::vector<std::string>& bypass_cookies)
      : ignore_query_(ignore_query), ignore_cookies_(ignore_cookies), bypass_cookies_(bypass_cookies) {}

  // Both return views of their argument, or of buffers that this thread's next call overwrites.
  NormalizedRequest normalize_request(const base::RequestHead& request, bool keeps_query) const;
  std::string_view normalize_target(std::string_view target) const;

 private:
  void normalize_cookies(NormalizedRequest& request) const;

  NamePatterns ignore_query_;
  NamePatterns ignore_cookies_;
  NamePatterns bypass_cookies_;
};

}  // namespace stockade::wire
