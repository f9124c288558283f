#include "app/config/environment.h"

#include <cstdlib>

#include "base/text.h"

namespace stockade::app {
namespace {

// The variable's name that `text` starts with, if any.
std::string_view leading_name(std::string_view text) {
  if (text.empty() || base::is_digit(text[0])) return {};
  const auto fits = [](char c) { return base::is_letter(c) || base::is_digit(c) || c == '_'; };
  return {text.begin(), std::ranges::find_if_not(text, fits)};
}

}  // namespace

base::Result<std::string> expand_environment(std::string_view text) {
  std::string out;
  for (size_t open = text.find("${"); open != text.npos; open = text.find("${")) {
    const std::string name(leading_name(text.substr(open + 2)));
    const std::string_view after = text.substr(open + 2 + name.size());
    const bool has_default = after.starts_with(":-");
    if (name.empty() || (!has_default && !after.starts_with('}'))) {
      out += text.substr(0, open + 2);
      text.remove_prefix(open + 2);
      continue;
    }
    const size_t close = text.find('}', open);
    if (close == text.npos) break;
    const std::string_view inside = text.substr(open + 2, close - open - 2);
    out += text.substr(0, open);
    const char* value = std::getenv(name.c_str());
    if (open > 0 && text[open - 1] == '$') {
      base::append(out, '{', inside, '}');
    } else if (has_default && (value == nullptr || *value == '\0')) {
      out += inside.substr(name.size() + 2);
    } else if (value != nullptr) {
      out += value;
    } else {
      return base::fail("the environment variable {0} is not set; set it, or write ${{{0}:-default}}", name);
    }
    text.remove_prefix(close + 1);
  }
  return out += text;
}

}  // namespace stockade::app
