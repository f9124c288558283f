#include "service/drain/sql_syntax.h"

#include <algorithm>
#include <span>
#include <vector>

#include "backend/sql/tokens.h"
#include "base/text.h"

namespace stockade::drain {
namespace {

using backend::SqlToken;
using SqlTokens = std::span<const SqlToken>;

bool is_keyword(const SqlToken& token, std::string_view keyword) {
  return token.kind == SqlToken::Kind::word && base::iequals(token.text, keyword);
}

// The items of the parenthesized list that `tokens` starts with, if it starts with one.
std::vector<SqlTokens> split_list(SqlTokens tokens) {
  std::vector<SqlTokens> items;
  if (tokens.empty() || tokens[0].text != "(") return items;
  for (size_t i = 0, start = 1, depth = 0; i < tokens.size(); ++i) {
    const std::string_view text = tokens[i].text;
    if (text == "(" || text == "[") ++depth;
    if (text == ")" || text == "]") --depth;
    if (depth > 1 || (depth == 1 && text != ",")) continue;
    items.push_back(tokens.subspan(start, i - start));
    start = i + 1;
    if (depth == 0) break;
  }
  return items;
}

}  // namespace

InsertTargets find_parameter_targets(std::string_view sql) {
  const std::vector<SqlToken> tokens = backend::tokenize_sql(sql);
  if (tokens.empty() || !is_keyword(tokens[0], "insert")) return {};
  const auto values = std::ranges::find_if(tokens, [](const SqlToken& token) {
    return is_keyword(token, "values") || is_keyword(token, "select");
  });
  if (values == tokens.end() || !is_keyword(*values, "values")) return {};
  const auto columns = split_list({std::ranges::find(tokens.begin(), values, "(", &SqlToken::text), values});
  const auto expressions = split_list({values + 1, tokens.end()});
  InsertTargets targets;
  for (size_t i = 0; i < expressions.size(); ++i) {
    if (!std::ranges::contains(expressions[i], SqlToken::Kind::parameter, &SqlToken::kind)) continue;
    if (columns.empty()) targets.positions.insert(i);
    if (i < columns.size() && !columns[i].empty()) targets.names.insert(columns[i][0].name());
  }
  return targets;
}

std::set<std::string> find_checked_names(std::string_view create_table) {
  const std::vector<SqlToken> tokens = backend::tokenize_sql(create_table);
  std::set<std::string> names;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (!is_keyword(tokens[i], "check")) continue;
    for (const SqlTokens expression : split_list(SqlTokens(tokens).subspan(i + 1))) {
      for (const SqlToken& token : expression) {
        if (token.kind == SqlToken::Kind::word || token.kind == SqlToken::Kind::quoted_word)
          names.insert(base::to_lower(token.name()));
      }
    }
  }
  return names;
}

std::string unquote_identifier(std::string_view quoted) { return backend::tokenize_sql(quoted).at(0).name(); }

}  // namespace stockade::drain
