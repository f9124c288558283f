#include "service/gateway/path_pattern.h"

#include "base/text.h"
#include "base/url.h"

namespace stockade::gateway {

base::Result<PathPattern> PathPattern::parse(std::string_view text) {
  if (!text.starts_with('/')) return base::fail("a path starts with /, as in \"/users/{{id}}\"");
  if (text.contains('?')) return base::fail("leave out the query string; `params` finds its values");
  PathPattern pattern;
  pattern.text_ = text;
  pattern.takes_rest_ = text.ends_with("/*");
  if (pattern.takes_rest_) text.remove_suffix(2);
  while (!text.empty()) {
    text.remove_prefix(1);
    std::string_view written = text.substr(0, text.find('/'));
    text.remove_prefix(written.size());
    const bool is_name = written.size() > 2 && written.starts_with('{') && written.ends_with('}');
    if (is_name) written = written.substr(1, written.size() - 2);
    if (written.starts_with(':')) return base::fail("write a parameter in braces, as in \"/users/{{id}}\"");
    if (written.find_first_of("{}*") != std::string_view::npos) {
      return base::fail("a {{name}} must be a whole segment, and * the whole of the last one");
    }
    const auto decoded = base::percent_decode(written);
    if (!decoded) return base::fail("write a % in a path as %25");
    Segment segment{*decoded, is_name};
    if (is_name && std::ranges::contains(pattern.segments_, segment))
      return base::fail("a name stands twice in the path");
    pattern.segments_.push_back(std::move(segment));
  }
  return pattern;
}

bool PathPattern::covers(const PathPattern& other) const {
  const auto [mine, theirs] =
      std::ranges::mismatch(segments_, other.segments_, [](const Segment& wide, const Segment& narrow) {
        return wide.is_name ? !narrow.text.empty() : wide == narrow;
      });
  return mine == segments_.end() && (takes_rest_ || (theirs == other.segments_.end() && !other.takes_rest_));
}

std::optional<std::string_view> PathPattern::capture(std::string_view path, std::string_view name) const {
  base::take_until(path, '/');
  for (const Segment& segment : segments_) {
    const std::string_view written = base::take_until(path, '/');
    if (segment.is_name && segment.text == name) return written;
  }
  return std::nullopt;
}

Purge PathPattern::fill(const Values& values) const {
  std::string path;
  for (const Segment& segment : segments_) {
    path += '/';
    const std::optional<std::string> text = segment.is_name ? values(segment.text) : segment.text;
    if (!text) return {Purge::Kind::prefix, path};
    path += base::percent_encode(*text);
  }
  return {takes_rest_ ? Purge::Kind::prefix : Purge::Kind::path, path};
}

}  // namespace stockade::gateway
