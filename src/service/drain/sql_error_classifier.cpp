#include "service/drain/sql_error_classifier.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "service/drain/sql_syntax.h"

namespace stockade::drain {
namespace {

using backend::SqlError;

constexpr std::string_view not_null_violation = "23502";
constexpr std::string_view foreign_key_violation = "23503";
constexpr std::string_view check_violation = "23514";
constexpr std::string_view raise_exception = "P0001";

// The name and position of each column of a constraint, or of a unique index that backs none.
constexpr std::string_view postgres_constraint_columns = R"(
  select attname, position from (
    select t.oid, t.relnamespace, attname, attnum, row_number() over (order by attnum) - 1 as position
    from pg_class t join pg_namespace n on n.oid = t.relnamespace join pg_attribute on attrelid = t.oid
    where n.nspname = $1::text and t.relname = $2::text and attnum > 0 and not attisdropped) a
  where exists (select from pg_constraint where conrelid = a.oid and conname = $3::text and attnum = any(conkey))
     or exists (select from pg_class i join pg_depend on classid = 'pg_class'::regclass and objid = i.oid
                where i.relnamespace = a.relnamespace and i.relname = $3::text
                  and refclassid = 'pg_class'::regclass and refobjid = a.oid and refobjsubid = attnum))";

// array_in is the one way to call a type's input function with a column's length and domain constraints
// before PostgreSQL 16. A cast would truncate a value that is too long.
constexpr std::string_view postgres_convert_value = R"(
  select array_in(array_out(array[$1::text]), atttypid, atttypmod) is null
  from pg_attribute where attrelid = $2::text::regclass and attname = $3::text)";

constexpr std::string_view sqlite_definitions =
    "select type, sql from sqlite_schema where tbl_name = $1 collate nocase and type <> 'index'";
constexpr std::string_view sqlite_constrained_columns = R"(
  select name, "notnull", dflt_value is not null, name in (
    select i.name from pragma_index_list($1) l, pragma_index_info(l.name) i where l."unique")
  from pragma_table_xinfo($1))";

// Calls `visit` with each run of word characters in `text`, and each run of other characters.
void split_words(std::string_view text, const auto& visit) {
  const auto is_word = [](char c) {
    return base::is_letter(c) || base::is_digit(c) || c == '_' || static_cast<uint8_t>(c) >= 0xc3;
  };
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    const bool word = is_word(text[start]);
    const auto is_continuation = [&] { return (static_cast<uint8_t>(text[end]) & 0xc0) == 0x80; };
    while (end < text.size() && (is_continuation() || is_word(text[end]) == word)) ++end;
    visit(text.substr(start, end - start), word);
  }
}

// Replaces each word of `text` that also occurs in a value of the message.
std::string redact_values(std::string_view text, std::string_view body) {
  std::unordered_set<std::string> sensitive;
  split_words(text, [&](std::string_view piece, bool word) {
    if (word) sensitive.insert(base::to_lower(piece));
  });
  std::unordered_set<std::string> found;
  const auto scan_text = [&](std::string_view value) {
    split_words(
        value, [&](std::string_view piece, bool) { found.insert(sensitive.extract(base::to_lower(piece))); });
  };
  const auto scan_value = [&](this const auto& self, const base::JsonValue& value) -> void {
    if (value.children.empty() && value.type != base::JsonValue::Type::null) scan_text(value.text);
    for (const base::JsonValue& child : value.children) self(child);
  };
  thread_local base::JsonReader reader;
  if (const auto json = reader.read(body, base::JsonReader::max_depth, 10'000)) {
    scan_value(*json);
  } else {
    scan_text(body);
  }
  std::string redacted;
  split_words(text, [&](std::string_view piece, bool) {
    redacted += found.contains(base::to_lower(piece)) ? "***" : piece;
  });
  return redacted;
}

// Null if the message has no key for that column.
const backend::SqlValue* find_supplied_value(const Plan& plan, const Row& row, std::string_view column) {
  const auto cell = std::ranges::find(row.cells, column, [&](const Row::Cell& each) -> std::string_view {
    return plan.get_columns()[each.column].name;
  });
  return cell == row.cells.end() ? nullptr : &cell->value;
}

bool is_null_value(const backend::SqlValue& value) { return value.kind == backend::SqlValue::Kind::null; }

}  // namespace

DeliveryResult describe_sql_error(const SqlError& error, std::string_view body) {
  constexpr size_t max_summary_bytes = 300;
  const std::string code = error.code.empty() ? "" : fmt::format(" [{}]", error.code);
  const bool is_timeout = error.outcome == policy::Outcome::timeout;
  const bool is_outage = error.fault == backend::SqlFault::outage;
  std::string summary = body.empty() ? error.message : redact_values(error.message, body);
  if (!body.empty() && summary.size() > max_summary_bytes)
    summary = base::printable(std::string_view(summary).substr(0, max_summary_bytes));
  return {
      .kind = is_outage ? DeliveryResult::unavailable : DeliveryResult::failed,
      .cause = fmt::format("{}{}{}{}", error.message, code, error.detail.empty() ? "" : " ", error.detail),
      .summary = summary + code,
      .error_signature = error.code,
      // A deadlock or a busy lock. Class XX is what an extension raises when it names no code.
      .is_retryable =
          error.fault == backend::SqlFault::transient && !is_timeout && !error.code.starts_with("XX"),
      .needs_own_transaction = is_timeout,
  };
}

DeliveryResult SqlErrorClassifier::classify_error(const SqlError& error, const Plan& plan, const Row& row,
                                                  const Delivery& message) {
  DeliveryResult result = describe_sql_error(error, message.body);
  if (!is_divisible(error) || result.is_retryable) return result;
  const Finding finding = target_.backend().kind() == backend::BackendKind::sqlite
                              ? examine_sqlite_error(error, plan, row)
                              : examine_postgres_error(error, plan, row);
  if (finding == Finding::invalid) result.kind = DeliveryResult::invalid;
  result.is_retryable = finding == Finding::schema_mismatch;
  return result;
}

SqlErrorClassifier::Finding SqlErrorClassifier::examine_postgres_error(const SqlError& error,
                                                                       const Plan& plan, const Row& row) {
  if (error.table.empty())
    return is_value_rejected_by_type(error, plan, row) ? Finding::invalid : Finding::none;
  // Only a row that fits no partition violates a check that has no name.
  if (error.code == check_violation && error.constraint.empty()) return Finding::schema_mismatch;
  // A foreign key is enforced by a trigger, and its parent row may yet arrive.
  if (!error.context.empty() || error.code == foreign_key_violation || !error.code.starts_with("23"))
    return Finding::none;
  if (error.code != not_null_violation)
    return is_constraint_on_supplied_columns(error, plan, row) ? Finding::invalid : Finding::none;

  if (plan.get_table() == nullptr)
    return std::ranges::any_of(row.cells, is_null_value, &Row::Cell::value) ? Finding::none
                                                                            : Finding::schema_mismatch;
  const backend::SqlValue* value = find_supplied_value(plan, row, error.column);
  if (value == nullptr) return Finding::schema_mismatch;
  return is_null_value(*value) ? Finding::invalid : Finding::none;
}

// A column that is left out and has no default is null, which is the message's doing too.
bool SqlErrorClassifier::is_constraint_on_supplied_columns(const SqlError& error, const Plan& plan,
                                                           const Row& row) {
  const auto* columns =
      query_catalog(postgres_constraint_columns, {error.schema, error.table, error.constraint});
  if (columns == nullptr) return false;
  const InsertTargets targets = find_parameter_targets(target_.get_statement());
  bool has_supplied_column = false;
  for (const auto& column : columns->rows) {
    const std::string name = column[0].value_or("");
    if (plan.get_table() == nullptr) {
      const auto position = base::parse_number<size_t>(column[1].value_or("")).value_or(SIZE_MAX);
      if (!targets.names.contains(name) && !targets.positions.contains(position)) return false;
    } else if (find_supplied_value(plan, row, name) == nullptr) {
      const auto omitted = std::ranges::find(plan.get_columns(), name, &Column::name);
      if (omitted == plan.get_columns().end() || omitted->has_default) return false;
      continue;
    }
    has_supplied_column = true;
  }
  return has_supplied_column;
}

// Converts the values alone, where no trigger, default or index takes part.
bool SqlErrorClassifier::is_value_rejected_by_type(const SqlError& error, const Plan& plan, const Row& row) {
  // Spares a transaction for each message when a trigger fails them all. In an insert of ours, only the data
  // exceptions of JSON and XML have a context without coming from a function.
  const bool is_from_function =
      !error.context.empty() && plan.get_table() != nullptr && !error.code.starts_with("22");
  if (is_from_function || error.code == raise_exception) return false;
  std::vector<backend::SqlStatement> conversions;
  for (const Row::Cell& cell : row.cells) {
    const Column& column = plan.get_columns()[cell.column];
    if (const Table* table = plan.get_table()) {
      conversions.push_back({std::string(postgres_convert_value),
                             {cell.value, text_value(table->quoted_name), text_value(column.name)}});
    } else {
      conversions.push_back({fmt::format("select $1::text::{} is null", column.cast), {cell.value}});
    }
  }
  if (conversions.empty()) return false;
  const auto transaction = target_.backend().begin(permit_);
  if (!transaction) return false;
  const auto converted = (*transaction)->run(conversions);
  return !converted && converted.error().code == error.code;
}

// SQLite's errors have no fields. So a constraint is the message's only if the table has no trigger, and no
// default that the row takes is part of any constraint of that kind.
SqlErrorClassifier::Finding SqlErrorClassifier::examine_sqlite_error(const SqlError& error, const Plan& plan,
                                                                     const Row& row) {
  if (plan.get_table() == nullptr || error.fault != backend::SqlFault::own || error.code == "SQLITE_ERROR" ||
      error.code == "SQLITE_CONSTRAINT_FOREIGNKEY")
    return Finding::none;
  const std::string table = unquote_identifier(plan.get_table()->quoted_name);
  const auto* definitions = query_catalog(sqlite_definitions, {table});
  const auto* columns = query_catalog(sqlite_constrained_columns, {table});
  if (definitions == nullptr || columns == nullptr || definitions->rows.size() != 1 ||
      definitions->rows[0][0] != "table")
    return Finding::none;

  const bool is_not_null = error.code == "SQLITE_CONSTRAINT_NOTNULL";
  const bool is_check = error.code == "SQLITE_CONSTRAINT_CHECK";
  const auto checked_names = find_checked_names(definitions->rows[0][1].value_or(""));
  for (const auto& column : columns->rows) {
    const std::string name = column[0].value_or("");
    const backend::SqlValue* value = find_supplied_value(plan, row, name);
    if (is_not_null) {
      if (column[1] == "1" && value != nullptr && is_null_value(*value)) return Finding::invalid;
    } else if (value == nullptr && column[2] == "1" &&
               (is_check ? checked_names.contains(base::to_lower(name)) : column[3] == "1")) {
      return Finding::none;
    }
  }
  return is_not_null ? Finding::schema_mismatch : Finding::invalid;
}

const backend::SqlRows* SqlErrorClassifier::query_catalog(std::string_view sql,
                                                          const std::vector<std::string>& arguments) {
  if (const auto cached = catalog_cache_.find({sql, arguments}); cached != catalog_cache_.end())
    return &cached->second;
  const auto transaction = target_.backend().begin(permit_);
  if (!transaction) return nullptr;
  backend::SqlStatement query{std::string(sql)};
  for (const std::string& argument : arguments) query.values.push_back(text_value(argument));
  auto rows = (*transaction)->run_one(query);
  return rows ? &(catalog_cache_[{sql, arguments}] = std::move(*rows)) : nullptr;
}

}  // namespace stockade::drain
