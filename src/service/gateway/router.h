#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/text.h"
#include "service/gateway/path_pattern.h"

namespace stockade::gateway {

// Finds the patterns that match a path, in a time that follows the path's depth and not their number.
class Router {
 public:
  void add(const PathPattern& pattern, size_t index);

  // The indexes of the patterns that match, rising. Valid until this thread's next call.
  const std::vector<size_t>& match(std::string_view path) const;

 private:
  struct Node {
    std::unordered_map<std::string, std::unique_ptr<Node>, base::TextHash, std::equal_to<>> literals;
    std::unique_ptr<Node> named;
    std::vector<size_t> ending_here;
    std::vector<size_t> taking_the_rest;
  };

  static void collect(const Node& node, std::string_view rest, std::vector<size_t>& found);

  Node root_;
};

// Whether any origin could find a "." or ".." segment in `path`, and so step out of the route that matched
// it.
bool has_dot_segment(std::string_view path);

// The path that the most lenient origin might take `path` for: decoded, in lower case, without ;parameters,
// and
// with backslashes for slashes, none of them repeated or last.
std::string lenient_path(std::string_view path);

}  // namespace stockade::gateway
