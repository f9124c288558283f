#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backend/sql/route.h"
#include "base/error.h"

namespace stockade::backend {

struct SqlToken {
  enum class Kind { word, quoted_word, literal, parameter, symbol };

  Kind kind;
  std::string_view text;  // Within the statement, quotes included.

  // A word as the catalogue has it: lower case, or without its quotes.
  std::string name() const;
  // 1 for $1.
  size_t parameter_number() const;
};

// Splits by PostgreSQL's lexical rules, dropping blanks and comments. It accepts any text, and leaves it to
// the database to say what is wrong.
std::vector<SqlToken> tokenize_sql(std::string_view sql);

// Whether the text is one statement whose $1, $2... are the route's `params`.
base::Result<> check_statement_text(const SqlRouteSettings& route, bool needs_dollar_parameters);

}  // namespace stockade::backend
