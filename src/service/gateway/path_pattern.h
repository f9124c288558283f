#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "service/gateway/purge.h"

namespace stockade::gateway {

// "/users/{id}/posts" or "/static/*". A {name} is one whole segment, and a final * is any rest.
class PathPattern {
 public:
  struct Segment {
    std::string text;  // Decoded; or the name.
    bool is_name = false;

    bool operator==(const Segment&) const = default;
  };
  using Values = std::function<std::optional<std::string>(std::string_view name)>;

  static base::Result<PathPattern> parse(std::string_view text);

  const std::string& text() const { return text_; }
  const std::vector<Segment>& segments() const { return segments_; }
  bool takes_rest() const { return takes_rest_; }

  // Whether this matches every path that `other` does.
  bool covers(const PathPattern& other) const;

  // The segment of `path`, which must match, that stands where {name} does. Still encoded.
  std::optional<std::string_view> capture(std::string_view path, std::string_view name) const;

  // The paths that match once the names have these values. It errs towards more: a name with no value makes
  // it a prefix that ends there.
  Purge fill(const Values& values) const;

  bool operator==(const PathPattern&) const = default;

 private:
  std::string text_;
  std::vector<Segment> segments_;
  bool takes_rest_ = false;
};

}  // namespace stockade::gateway
