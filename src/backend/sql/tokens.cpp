#include "backend/sql/tokens.h"

#include <algorithm>

#include "base/text.h"

namespace stockade::backend {
namespace {

using base::is_digit;

constexpr bool starts_word(char c) { return base::is_letter(c) || c == '_' || (c & 0x80) != 0; }
constexpr bool continues_tag(char c) { return starts_word(c) || is_digit(c); }
constexpr bool continues_word(char c) { return continues_tag(c) || c == '$'; }

// Each of these gives the length of what starts `rest`.
size_t run_length(std::string_view rest, bool (*belongs)(char)) {
  return static_cast<size_t>(std::find_if_not(rest.begin() + 1, rest.end(), belongs) - rest.begin());
}

size_t blank_length(std::string_view rest) {
  if (rest.starts_with("--")) return std::min(rest.find_first_of("\r\n"), rest.size());
  if (!rest.starts_with("/*")) return std::string_view(" \t\r\n\f").contains(rest.front()) ? 1 : 0;
  size_t at = 2;
  for (size_t depth = 1; depth > 0 && at < rest.size(); ++at) {
    const std::string_view pair = rest.substr(at, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth = pair == "/*" ? depth + 1 : depth - 1;
    ++at;
  }
  return at;
}

size_t quoted_length(std::string_view rest, bool backslash_escapes) {
  const char quote = rest.front();
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == quote && (at + 1 == rest.size() || rest[at + 1] != quote)) return at + 1;
    if (rest[at] == quote || (backslash_escapes && rest[at] == '\\')) ++at;
  }
  return rest.size();
}

SqlToken dollar_token(std::string_view rest) {
  using enum SqlToken::Kind;
  if (const size_t length = run_length(rest, is_digit); length > 1)
    return {parameter, rest.substr(0, length)};
  const std::string_view tag = rest.substr(0, run_length(rest, continues_tag) + 1);
  if (tag.size() < 2 || !tag.ends_with('$')) return {symbol, rest.substr(0, 1)};
  return {literal, rest.substr(0, std::min(rest.find(tag, tag.size()), rest.size()) + tag.size())};
}

SqlToken first_token(std::string_view rest) {
  using enum SqlToken::Kind;
  const char c = rest.front();
  if (c == '$') return dollar_token(rest);
  if (c == '"') return {quoted_word, rest.substr(0, quoted_length(rest, false))};
  if (c == '\'') return {literal, rest.substr(0, quoted_length(rest, false))};
  if (base::istarts_with(rest, "e'"))
    return {literal, rest.substr(0, 1 + quoted_length(rest.substr(1), true))};
  if (is_digit(c)) return {literal, rest.substr(0, run_length(rest, is_digit))};
  if (starts_word(c)) return {word, rest.substr(0, run_length(rest, continues_word))};
  return {symbol, rest.substr(0, 1)};
}

}  // namespace

std::string SqlToken::name() const {
  if (kind != Kind::quoted_word) return base::to_lower(text);
  std::string name;
  for (size_t at = 1; at + 1 < text.size(); at += text[at] == '"' ? 2 : 1) name += text[at];
  return name;
}

size_t SqlToken::parameter_number() const {
  return base::parse_number<size_t>(text.substr(1)).value_or(SIZE_MAX);
}

std::vector<SqlToken> tokenize_sql(std::string_view sql) {
  std::vector<SqlToken> tokens;
  while (!sql.empty()) {
    const size_t blank = blank_length(sql);
    sql.remove_prefix(blank > 0 ? blank : tokens.emplace_back(first_token(sql)).text.size());
  }
  return tokens;
}

base::Result<> check_statement_text(const SqlRouteSettings& route, bool needs_dollar_parameters) {
  if (route.sql.contains('\0') || !base::is_utf8(route.sql)) return base::fail("the SQL is not UTF-8 text");
  size_t highest = 0;
  bool begun = false;
  bool ended = false;
  for (const SqlToken& token : tokenize_sql(route.sql)) {
    if (token.text == ";") {
      ended = true;
      continue;
    }
    if (ended) return base::fail("the SQL holds several statements; join them with WITH, or call a function");
    begun = true;
    if (token.kind == SqlToken::Kind::parameter) highest = std::max(highest, token.parameter_number());
  }
  if (!begun) return base::fail("the SQL is empty");
  if (highest > route.params.size()) {
    return base::fail("the SQL uses ${}, but `params` names {}", highest, route.params.size());
  }
  if (highest < route.params.size() && (highest > 0 || needs_dollar_parameters)) {
    return base::fail("`params` names {}, but the SQL does not use ${}", route.params.size(),
                      route.params.size());
  }
  return {};
}

}  // namespace stockade::backend
