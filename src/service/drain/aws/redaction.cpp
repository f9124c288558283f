#include "service/drain/aws/redaction.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stockade::drain {
namespace {

// The end is kept, because a stack trace ends with its cause.
constexpr size_t max_error_text_bytes = 500;

bool is_token_character(char c) {
  return base::is_letter(c) || base::is_digit(c) || std::string_view("+/_-.~%").contains(c);
}

// Random text has more digits or capitals than a path or a CamelCase name has.
bool looks_random(std::string_view word) {
  const auto capital_count = std::ranges::count_if(word, [](char c) { return c >= 'A' && c <= 'Z'; });
  const bool is_variable_name = word.contains('_') && std::ranges::all_of(word, [](char c) {
                                  return c == '_' || (c >= 'A' && c <= 'Z');
                                });
  return word.size() >= 16 && !is_variable_name &&
         (capital_count >= 6 || std::ranges::count_if(word, base::is_digit) >= 3);
}

bool introduces_secret(std::string_view word, std::string_view separator) {
  static constexpr std::array<std::string_view, 5> secret_names{"secret", "token", "passw", "key",
                                                                "authorization"};
  const std::string name = base::to_lower(word);
  if (name == "bearer" || name == "basic") return true;
  return (name.starts_with("--") || separator.find_first_of(":=>") != std::string_view::npos) &&
         std::ranges::any_of(secret_names, [&](std::string_view part) { return name.contains(part); });
}

}  // namespace

std::string redact_error_text(std::string_view text) {
  std::string redacted;
  std::string_view previous_word;
  for (text = base::trim(text); !text.empty();) {
    const std::string_view separator(text.begin(), std::ranges::find_if(text, is_token_character));
    text.remove_prefix(separator.size());
    std::string_view word(text.begin(), std::ranges::find_if_not(text, is_token_character));
    const bool is_named_secret = introduces_secret(previous_word, separator);
    // A secret may hold punctuation, and inside quotes spaces too.
    const bool is_quoted = separator.ends_with('"') || separator.ends_with('\'');
    if (is_named_secret)
      word = text.substr(0, is_quoted ? text.find(separator.back()) : text.find_first_of(" \t\r\n"));
    text.remove_prefix(word.size());
    const bool is_url_password = separator == ":" && text.starts_with('@');
    redacted += separator;
    redacted +=
        !word.empty() && (is_named_secret || is_url_password || looks_random(word)) ? "[redacted]" : word;
    previous_word = word;
  }
  std::ranges::replace(redacted, '\n', ' ');
  if (redacted.size() > max_error_text_bytes)
    redacted.replace(0, redacted.size() - max_error_text_bytes, "...");
  return base::printable(redacted);
}

}  // namespace stockade::drain
