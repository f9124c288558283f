#include "service/gateway/labels.h"

#include "base/text.h"
#include "base/url.h"

namespace stockade::gateway {

std::string target_label(std::string_view target) {
  std::string label = prefix_label(base::take_until(target, '?'));
  base::append(label, '?', target);
  return label;
}

std::string prefix_label(std::string_view prefix) {
  const auto decoded = prefix.contains('%') ? base::percent_decode(prefix) : std::nullopt;
  std::string label;
  label.reserve(prefix.size() + 1);
  for (const char c : decoded ? std::string_view(*decoded) : prefix) {
    if (c != '0' || !label.ends_with('/')) label += base::to_lower(c);
  }
  return label.empty() ? "/" : label;
}

}  // namespace stockade::gateway
