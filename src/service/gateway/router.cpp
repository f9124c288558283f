#include "service/gateway/router.h"

#include "base/url.h"

namespace stockade::gateway {

void Router::add(const PathPattern& pattern, size_t index) {
  Node* node = &root_;
  for (const PathPattern::Segment& segment : pattern.segments()) {
    std::unique_ptr<Node>& child = segment.is_name ? node->named : node->literals[segment.text];
    if (!child) child = std::make_unique<Node>();
    node = child.get();
  }
  (pattern.takes_rest() ? node->taking_the_rest : node->ending_here).push_back(index);
}

const std::vector<size_t>& Router::match(std::string_view path) const {
  thread_local std::vector<size_t> found;
  found.clear();
  collect(root_, path, found);
  std::ranges::sort(found);
  return found;
}

// `rest` is empty, or starts at a slash.
void Router::collect(const Node& node, std::string_view rest, std::vector<size_t>& found) {
  for (const size_t index : node.taking_the_rest) found.push_back(index);
  if (rest.empty()) {
    for (const size_t index : node.ending_here) found.push_back(index);
    return;
  }
  rest.remove_prefix(1);
  const std::string_view segment = rest.substr(0, rest.find('/'));
  rest.remove_prefix(segment.size());
  if (node.named && !segment.empty()) collect(*node.named, rest, found);
  if (node.literals.empty()) return;
  const auto decoded = segment.contains('%') ? base::percent_decode(segment) : std::nullopt;
  const auto literal = node.literals.find(decoded ? std::string_view(*decoded) : segment);
  if (literal != node.literals.end()) collect(*literal->second, rest, found);
}

bool has_dot_segment(std::string_view path) {
  if (!path.contains('%') && !path.contains('\\') && !path.contains("/.")) return false;
  const std::string segments = lenient_path(path) + '/';
  return segments.contains("/./") || segments.contains("/../");
}

std::string lenient_path(std::string_view path) {
  std::string decoded;
  // An origin may decode the good escapes in a path and leave the bad.
  for (size_t at = 0; at < path.size() && path[at] != '#';) {
    const auto byte = path[at] == '%' ? base::percent_decode(path.substr(at, 3)) : std::nullopt;
    const char c = byte ? byte->front() : path[at];
    decoded += c == '\\' ? '/' : base::to_lower(c);
    at += byte ? 3 : 1;
  }
  std::string resolved;
  for (std::string_view rest = decoded; !rest.empty();) {
    std::string_view segment = base::take_until(rest, '/');
    segment = segment.substr(0, segment.find(';'));
    if (!segment.empty()) base::append(resolved, '/', base::percent_encode(segment));
  }
  return resolved.empty() ? "/" : resolved;
}

}  // namespace stockade::gateway
