#include "backend/postgres/parameter_uses.h"

#include <pg_query.h>

#include <algorithm>

#include "base/json_reader.h"
#include "base/text.h"

namespace stockade::backend::postgres {
namespace {

using Node = base::JsonValue;

bool present(const Node& node) { return !node.raw.empty(); }

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

// Of an operator, a function or a type, without its schema.
std::string_view last_name(const Node& names) {
  return names.children.empty() ? "" : names.children.back()["String"]["sval"].text;
}

// Each test says whether a node of the parse tree uses its parameters only in ways that cannot fail, given
// where it stands. Whatever is not listed counts as a way that can.
class ParameterUses {
 public:
  explicit ParameterUses(std::span<const Type* const> parameters) : parameters_(parameters) {}

  // In a subquery, a selected parameter would become a constant of the query around it.
  bool outermost(const Node& statement) const {
    const Node& select = statement["SelectStmt"];
    if (!present(select)) return other(statement);
    return std::ranges::all_of(select.children, [&](const Node& clause) {
      if (is_among(clause.key, {"limitCount", "limitOffset"})) return count(clause);
      if (clause.key != "targetList") return member(clause);
      return std::ranges::all_of(clause.children,
                                 [&](const Node& target) { return condition(target["ResTarget"]["val"]); });
    });
  }

 private:
  bool all(const Node& list, bool (ParameterUses::*test)(const Node&) const) const {
    return std::ranges::all_of(list.children, [&](const Node& item) { return (this->*test)(item); });
  }

  // It has no parameters, but for those in the conditions of its subqueries, joins and aggregates.
  bool other(const Node& node) const { return node.key != "ParamRef" && all(node, &ParameterUses::member); }

  bool member(const Node& node) const {
    return is_among(node.key, {"whereClause", "havingClause", "quals", "agg_filter"}) ? condition(node)
                                                                                      : other(node);
  }

  bool condition(const Node& node) const {
    if (const Node& logic = node["BoolExpr"]; present(logic))
      return all(logic["args"], &ParameterUses::condition);
    if (const Node& test = node["NullTest"]; present(test)) return operand(test["arg"]);
    if (const Node& link = node["SubLink"]; present(link) && !present(link["operName"]))
      return operand(link["testexpr"]) && other(link["subselect"]);
    const Node& expression = node["A_Expr"];
    const std::string_view name = last_name(expression["name"]);
    const Node& right = expression["rexpr"];
    if (is_among(name, {"~~", "!~~", "~~*", "!~~*"}))
      return operand(expression["lexpr"]) && (text(right) || other(right));
    const bool compares = is_among(name, {"=", "<>", "<", "<=", ">", ">=", "@>", "<@", "&&", "?", "BETWEEN",
                                          "NOT BETWEEN", "BETWEEN SYMMETRIC", "NOT BETWEEN SYMMETRIC"});
    return compares ? operand(expression["lexpr"]) && operand(right) : operand(node);
  }

  bool operand(const Node& node) const {
    if (const Node& list = node["List"]; present(list)) return all(list["items"], &ParameterUses::operand);
    for (const std::string_view kind : {"RowExpr", "CoalesceExpr", "MinMaxExpr"}) {
      if (present(node[kind])) return all(node[kind]["args"], &ParameterUses::operand);
    }
    return parameter(node) != nullptr || text(node) || other(node);
  }

  bool count(const Node& node) const {
    const Node& expression = node["A_Expr"];
    if (!is_among(last_name(expression["name"]), {"+", "-", "*"})) return operand(node);
    return count(expression["lexpr"]) && count(expression["rexpr"]);
  }

  // Text that ends with a backslash only if one of its parameters does, as a LIKE pattern must not.
  bool text(const Node& node) const {
    if (const Type* type = parameter(node)) return type->oid == text_oid || type->oid == varchar_oid;
    if (const Node& literal = node["A_Const"]["sval"]; present(literal))
      return !literal["sval"].text.ends_with('\\');
    if (const Node& call = node["FuncCall"]; present(call)) {
      const Node& arguments = call["args"];
      return call["funcname"].children.size() == 1 &&
             is_among(last_name(call["funcname"]), {"lower", "upper"}) && arguments.children.size() == 1 &&
             text(arguments.children.front());
    }
    const Node& expression = node["A_Expr"];
    return last_name(expression["name"]) == "||" && text(expression["lexpr"]) && text(expression["rexpr"]);
  }

  // Its type, if the node is a parameter, bare or cast to the type that it has anyway.
  const Type* parameter(const Node& node) const {
    const Node& cast = node["TypeCast"];
    const Node& reference = (present(cast) ? cast["arg"] : node)["ParamRef"];
    const size_t index = base::parse_number<size_t>(reference["number"].text).value_or(0) - 1;
    if (index >= parameters_.size()) return nullptr;
    const Type* type = parameters_[index];
    if (!present(cast)) return type;
    const Node& wanted = cast["typeName"];
    const Type* named = present(wanted["arrayBounds"]) ? type->element : type;
    const bool same = named != nullptr && named->catalog_name == last_name(wanted["names"]);
    return same && !present(wanted["typmods"]) ? type : nullptr;
  }

  std::span<const Type* const> parameters_;
};

size_t longest_run_of_digits(std::string_view text) {
  size_t longest = 0;
  for (size_t run = 0; const char c : text) {
    run = base::is_digit(c) ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return longest;
}

}  // namespace

std::optional<std::string> find_computation(const std::string& sql, std::span<const Type* const> parameters) {
  if (parameters.empty()) return std::nullopt;
  base::JsonReader reader;
  const PgQueryParseResult parsed = pg_query_parse(sql.c_str());
  const auto tree = reader.read(parsed.error == nullptr ? parsed.parse_tree : "");
  pg_query_free_parse_result(parsed);
  if (!tree || (*tree)["stmts"].children.empty())
    return "it nests too deeply, or has syntax newer than PostgreSQL 15's";
  if (ParameterUses(parameters).outermost((*tree)["stmts"].children.front()["stmt"])) return std::nullopt;
  return "it computes with a parameter, which could fail";
}

bool may_fail_in_comparison(const Type& type, const SqlValue& value) {
  const Type& scalar = type.element != nullptr ? *type.element : type;
  const std::string_view text = value.text;
  // A numeric is converted to meet a float, and a date to meet a timestamp. Both of those have less range.
  if (scalar.form == Type::Form::number)
    return text.find_first_of("eE") != std::string_view::npos || longest_run_of_digits(text) > 36;
  if (scalar.oid == date_oid) return longest_run_of_digits(text) > 5;
  return text.ends_with('\\');
}

}  // namespace stockade::backend::postgres
