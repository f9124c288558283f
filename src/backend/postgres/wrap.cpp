#include "backend/postgres/wrap.h"

#include "backend/postgres/volatility.h"
#include "backend/sql/tokens.h"

namespace stockade::backend::postgres {

base::Result<Sql> wrap_query(std::string_view sql, std::span<const Type* const> parameters) {
  if (parameters.empty()) return base::fail("it has no parameters");
  Sql wrapped;
  std::vector<std::string> replacements;
  std::string arrays;
  for (const Type* type : parameters) {
    // A subscript, unlike a column of unnest, lends no name to the column that it is selected as.
    const std::string element = fmt::format("${}[stockade_batch.stockade_request]", replacements.size() + 1);
    if (type->form != Type::Form::array && type->array_oid != 0 && type->delimiter == ',') {
      wrapped.parameter_types.push_back(type->array_oid);
      replacements.push_back(fmt::format("({})", element));
    } else if (type->form == Type::Form::array && type->oid < first_user_oid) {
      // There are no arrays of arrays. A cast to a user's type could truncate where its input would fail.
      // It is cast outside the query, so that a malformed one fails even if no row needs it.
      // Appending nothing hides the name that the column would lend.
      const size_t number = replacements.size() + 1;
      wrapped.parameter_types.push_back(text_array_oid);
      arrays += fmt::format(", {}::{} as stockade_{}", element, type->name, number);
      replacements.push_back(fmt::format("(stockade_batch.stockade_{} || null::{})", number, type->name));
    } else {
      return base::fail("${} is of the type {}", replacements.size() + 1, type->name);
    }
  }
  wrapped.parameter_types.insert(wrapped.parameter_types.end(),
                                 {int4_array_oid, name_array_oid, numeric_oid});

  std::string body;
  const auto* copied_to = sql.begin();
  for (const SqlToken& token : tokenize_sql(sql)) {
    if (token.text == ";") break;
    body.append(copied_to, token.text.begin());
    copied_to = token.text.end();
    if (token.kind != SqlToken::Kind::parameter) {
      body += token.text;
    } else if (const size_t index = token.parameter_number() - 1; index < replacements.size()) {
      body += replacements[index];
    } else {
      return base::fail("it has no {}", token.text);
    }
  }
  // OFFSET 0 keeps the planner from merging the query into a join, which could reorder a request's rows.
  // The version is checked once, by the statement itself, when it already holds its locks.
  const size_t ours = parameters.size() + 1;
  std::string requests = fmt::format("pg_catalog.unnest(${}) stockade_batch(stockade_request)", ours);
  std::string_view offset = "0";
  if (!arrays.empty()) {
    requests = fmt::format("(select stockade_request{} from {} offset 0) stockade_batch", arrays, requests);
    // Not a constant, or a query that is known to have no rows would be dropped, and the casts with it.
    offset = "0 * stockade_batch.stockade_request";
  }
  wrapped.text = fmt::format(
      "select stockade_batch.stockade_request, stockade_rows.* from {} "
      "cross join lateral (select * from ({}) stockade_query offset {}) stockade_rows "
      "where (case {} when ${} then 'true' else '{}' end)::boolean",
      requests, body, offset, definitions_version(fmt::format("${}", ours + 1)), ours + 2,
      definitions_changed);
  return wrapped;
}

}  // namespace stockade::backend::postgres
