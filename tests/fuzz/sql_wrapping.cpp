#include <pg_query.h>

#include <array>
#include <set>

#include "backend/postgres/wrap.h"
#include "backend/sql/tokens.h"
#include "base/json_reader.h"
#include "fuzz/targets.h"

namespace stockade::fuzz {
namespace {

// What PostgreSQL's own parser makes of a text.
struct ParsedSql {
  bool is_one_select = false;
  std::set<size_t> parameter_offsets;
};

void find_parameters(const base::JsonValue& node, std::set<size_t>& offsets) {
  if (node.key == "ParamRef") offsets.insert(base::parse_number<size_t>(node["location"].text).value_or(0));
  for (const base::JsonValue& child : node.children) find_parameters(child, offsets);
}

ParsedSql parse_as_postgres(const std::string& sql) {
  static base::JsonReader reader;
  ParsedSql parsed;
  const PgQueryParseResult result = pg_query_parse(sql.c_str());
  if (const auto tree = reader.read(result.error == nullptr ? result.parse_tree : "")) {
    const auto& statements = (*tree)["stmts"].children;
    parsed.is_one_select = statements.size() == 1 && statements[0]["stmt_location"].text.empty() &&
                           !statements[0]["stmt"]["SelectStmt"].raw.empty();
    find_parameters(*tree, parsed.parameter_offsets);
  }
  pg_query_free_parse_result(result);
  return parsed;
}

void run_sql_wrapping(std::string_view input) {
  using backend::postgres::Type;
  std::set<size_t> offsets;
  for (const backend::SqlToken& token : backend::tokenize_sql(input)) {
    if (token.kind == backend::SqlToken::Kind::parameter) offsets.insert(token.text.data() - input.data());
    if (token.kind == backend::SqlToken::Kind::quoted_word) token.name();
  }
  const Type integer{.oid = 23, .array_oid = 1007, .name = "integer", .form = Type::Form::int4};
  const Type integers{.oid = 1007, .name = "integer[]", .form = Type::Form::array, .element = &integer};
  const auto wrapped = backend::postgres::wrap_query(input, std::array{&integer, &integers});

  if (input.contains('\0') || !base::is_utf8(input)) return;
  const ParsedSql original = parse_as_postgres(std::string(input));
  if (!original.is_one_select) return;
  base::invariant(offsets == original.parameter_offsets, "we find the parameters that PostgreSQL finds");
  base::invariant(!wrapped || parse_as_postgres(wrapped->text).is_one_select, "a wrapped query is one query");
}

std::vector<std::string> sql_wrapping_seeds() {
  return {
      "select * from users where id = $1 and team = any($2) order by 1 limit $1; -- $3",
      R"(select '$1''', E'\'$1', U&'\0041', "a""$1", a$1, $$ $1; $$, $x$ $$ $x$, $1::text, ($2)[1], $2[1])",
      "with t as (values ($1)) /* $2 /* nested; */ */ select 1e3, .5, b'01', 'a'\n'b' from t -- last",
  };
}

}  // namespace

const Target sql_wrapping{"sql_wrapping", run_sql_wrapping, sql_wrapping_seeds};

}  // namespace stockade::fuzz
