#include <gtest/gtest.h>

#include "backend/postgres/json_rows.h"
#include "backend/postgres/values.h"
#include "backend/postgres/wrap.h"
#include "backend/sql/tokens.h"

namespace stockade::backend::postgres {
namespace {

using Form = Type::Form;

TEST(SqlText, WrapsParametersAndNothingThatLooksLikeOne) {
  const Type integer{.oid = 23, .array_oid = 1007, .form = Form::int4};
  const std::string quoted = R"(select '$1''$1', E'\'$1', "$1", $a$ $1 $a$, $$;$$, a$1 /* /* $1 */ $1 */, )";
  const auto wrapped = wrap_query(quoted + "$1; -- $1", std::array{&integer});
  EXPECT_TRUE(wrapped->text.contains("(" + quoted + "($1[stockade_batch.stockade_request])) "))
      << wrapped->text;
  EXPECT_EQ(wrapped->parameter_types, (std::vector<Oid>{1007, 1007, 1003, 1700}));
}

TEST(SqlText, TokenizesAnyText) {
  for (const std::string_view sql :
       {"'", "\"", "e'\\", "/*", "/*/", "$", "$a", "$a$", "$$ $", "--", "$99999999999999999999999"}) {
    size_t length = 0;
    for (const SqlToken& token : tokenize_sql(sql)) length += token.text.size();
    EXPECT_EQ(length, sql.starts_with('/') || sql.starts_with('-') ? 0 : sql.size()) << sql;
  }
}

TEST(SqlText, NamesWhatIsWrongWithAStatement) {
  const auto fault = [](std::string sql, std::vector<std::string> params) {
    const auto checked = check_statement_text({.sql = std::move(sql), .params = std::move(params)}, true);
    return checked ? "" : checked.error().message;
  };
  EXPECT_EQ(fault("select $1;\r\n", {"a"}), "");
  EXPECT_EQ(fault("select $2", {"a"}), "the SQL uses $2, but `params` names 1");
  EXPECT_EQ(fault("select '$1'", {"a"}), "`params` names 1, but the SQL does not use $1");
  EXPECT_EQ(fault(" -- nothing", {}), "the SQL is empty");
  EXPECT_TRUE(fault("select 1; select 2", {}).contains("several statements"));
}

TEST(SqlValues, HaveOneSpellingOnlyWhereTheTypeHas) {
  const auto canonical = [](Form form, std::string text) {
    const Type type{.form = form};
    SqlValue value{SqlValue::Kind::text, std::move(text)};
    canonicalize_value(type, value);
    canonicalize_value(type, value);
    return is_surely_invalid(type, value) ? "invalid" : value.text;
  };
  EXPECT_EQ(canonical(Form::int4, " +007 "), "7");
  EXPECT_EQ(canonical(Form::int4, "-0"), "0");
  EXPECT_EQ(canonical(Form::int4, "2147483648"), "invalid");
  EXPECT_EQ(canonical(Form::int8, "+-1"), "invalid");
  EXPECT_EQ(canonical(Form::text, "007"), "007");
  EXPECT_EQ(canonical(Form::number, "1.50"), "1.50");
  EXPECT_EQ(canonical(Form::boolean, "Ye"), "true");
  EXPECT_EQ(canonical(Form::boolean, "o"), "invalid");
  EXPECT_EQ(canonical(Form::uuid, "{A0EEBC99-9c0b4ef8bb6d6bb9-bd380a11}"),
            "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11");
  EXPECT_EQ(canonical(Form::uuid, "a0eebc99"), "invalid");
}

TEST(SqlValues, ARecordThatNoLongerFitsItsTypeStaysText) {
  const Type integer{.form = Form::int4};
  const Type pair{.form = Form::record, .fields = {{"a", &integer}, {"b", &integer}}};
  const auto json = [&](std::string_view text) {
    std::string out;
    append_json_value(out, pair, text);
    return out;
  };
  EXPECT_EQ(json("(1,)"), R"({"a":1,"b":null})");
  EXPECT_EQ(json("(1)"), R"x("(1)")x");
  EXPECT_EQ(json("(1,2,3)"), R"x("(1,2,3)")x");
}

}  // namespace
}  // namespace stockade::backend::postgres
