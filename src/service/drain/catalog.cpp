#include "service/drain/catalog.h"

#include <optional>
#include <utility>

#include "backend/values/type_catalog.h"
#include "base/text.h"
#include "service/drain/plan.h"

namespace stockade::drain {
namespace {

using backend::SqlResult;
using backend::SqlStatement;
using Cells = std::vector<std::optional<std::string>>;

// A view's column may stand for one with a default.
constexpr std::string_view table_columns = R"(
  select attname, atttypid, atthasdef or attidentity <> '' or relkind not in ('r', 'p'),
         attidentity = 'a' or attgenerated <> ''
  from pg_attribute join pg_class on pg_class.oid = attrelid
  where attrelid = $1::regclass and attnum > 0 and not attisdropped order by attnum)";

// Any change to a column, or to a field of one of the composite types $2, rewrites its row of the catalog.
constexpr std::string_view postgres_version = R"(
  select $1::text::regclass::oid || ':' || string_agg(xmin::text, ',' order by attrelid, attnum)
  from pg_attribute where attrelid = any($2::oid[] || $1::text::regclass::oid) and attnum > 0)";

SqlStatement make_version_query(const Table& table, std::span<const uint32_t> composite_oids) {
  return {std::string(postgres_version),
          {text_value(table.quoted_name), text_value(backend::format_oid_array(composite_oids))}};
}

void collect_composite_oids(const backend::SqlType& type, std::vector<uint32_t>& oids) {
  if (type.relation_oid != 0) oids.push_back(type.relation_oid);
  if (type.element != nullptr) collect_composite_oids(*type.element, oids);
  for (const auto& field : type.fields) collect_composite_oids(*field.type, oids);
}

void append_field_signature(std::string& out, const backend::SqlType& type) {
  if (type.element != nullptr) append_field_signature(out, *type.element);
  for (const auto& field : type.fields) {
    base::append(out, ' ', quote_identifier(field.name), field.type->qualified_base_name);
    append_field_signature(out, *field.type);
  }
}

// Sets the table's version and columns. The version is read first, so that a concurrent change makes it
// obsolete.
SqlResult<> load_postgres_columns(Table& table, backend::SqlTransaction& transaction) {
  const std::vector<SqlStatement> statements{table.version_query,
                                             {std::string(table_columns), {text_value(table.quoted_name)}}};
  const auto found = transaction.run(statements);
  if (!found) return std::unexpected(found.error());
  const std::vector<Cells>& rows = (*found)[1].rows;
  std::vector<uint32_t> oids;
  oids.reserve(rows.size());
  for (const Cells& row : rows) oids.push_back(base::parse_number<uint32_t>(row[1].value_or("")).value_or(0));
  auto columns = load_types(oids, transaction);
  if (!columns) return std::unexpected(std::move(columns.error()));
  table.version = (*found)[0].rows[0][0].value_or("");
  table.columns = std::move(*columns);
  for (size_t index = 0; index < rows.size(); ++index) {
    Column& column = table.columns[index];
    column.name = rows[index][0].value_or("");
    column.has_default = rows[index][2] == "t" || column.type->has_default;
    column.generated = rows[index][3] == "t";
  }
  return {};
}

SqlResult<Table> load_postgres_table(const std::string& name, backend::SqlTransaction& transaction) {
  // A name that is not found as SQL would fold it is tried as written, for tables such as "Event".
  const auto named =
      transaction.run_one({"select format('%s.%I', relnamespace::regnamespace, relname) from pg_class "
                           "where oid = coalesce(to_regclass($1), to_regclass(quote_ident($1)))",
                           {text_value(name)}});
  if (!named) return std::unexpected(named.error());
  if (named->rows.empty()) return setup_fault(fmt::format("table {} does not exist", name));

  Table table{named->rows[0][0].value_or("")};
  const auto privilege =
      transaction.run_one({"select has_any_column_privilege($1::text, 'insert')::int, current_user",
                           {text_value(table.quoted_name)}});
  if (!privilege) return std::unexpected(privilege.error());
  if (const Cells& access = privilege->rows[0]; access[0] != "1") {
    return setup_fault(fmt::format("permission denied for table {}; run: grant insert on {} to {};", name,
                                   table.quoted_name, quote_identifier(access[1].value_or(""))));
  }

  // The version must cover the composite types, and only a first load shows which they are.
  std::vector<uint32_t> composite_oids;
  for (std::optional<std::vector<uint32_t>> covered_oids; covered_oids != composite_oids;) {
    covered_oids = std::exchange(composite_oids, {});
    table.version_query = make_version_query(table, *covered_oids);
    if (auto loaded = load_postgres_columns(table, transaction); !loaded)
      return std::unexpected(std::move(loaded.error()));
    for (const Column& column : table.columns) collect_composite_oids(*column.type, composite_oids);
  }
  return table;
}

SqlResult<Table> load_sqlite_table(std::string_view name, backend::SqlTransaction& transaction) {
  if (name.size() > 2 && name.starts_with('"') && name.ends_with('"')) name = name.substr(1, name.size() - 2);
  Table table{quote_identifier(name)};
  table.version_query = {"select schema_version from pragma_schema_version"};
  const std::vector<SqlStatement> statements{
      table.version_query,
      {"select name, type, hidden from pragma_table_xinfo($1)", {text_value(std::string(name))}}};
  const auto found = transaction.run(statements);
  if (!found) return std::unexpected(found.error());
  table.version = (*found)[0].rows[0][0].value_or("");
  for (const Cells& row : (*found)[1].rows) {
    Column& column = table.columns.emplace_back(make_sqlite_column(row[1].value_or("")));
    column.name = row[0].value_or("");
    column.generated = row[2] != "0";
  }
  if (table.columns.empty()) return setup_fault(fmt::format("table {} does not exist", name));
  return table;
}

}  // namespace

SqlResult<Table> load_table(const std::string& name, backend::BackendKind engine,
                            backend::SqlTransaction& transaction) {
  return engine == backend::BackendKind::sqlite ? load_sqlite_table(name, transaction)
                                                : load_postgres_table(name, transaction);
}

SqlResult<std::vector<Column>> load_types(std::span<const uint32_t> oids,
                                          backend::SqlTransaction& transaction) {
  const auto found = transaction.run_one(
      {std::string(backend::get_type_query()), {text_value(backend::format_oid_array(oids))}});
  if (!found) return std::unexpected(found.error());
  const auto get_cell = [&](int row, int column) {
    const std::optional<std::string>& cell = found->rows[row][column];
    return cell ? std::string_view(*cell) : std::string_view();
  };
  const auto types = std::make_shared<backend::SqlTypes>(
      backend::build_types(static_cast<int>(found->rows.size()), get_cell));
  std::vector<Column> columns;
  for (const uint32_t oid : oids) {
    const backend::SqlType& type = (*types)[oid];
    columns.push_back({.type = {types, &type}, .cast = type.qualified_base_name});
  }
  return columns;
}

Column make_sqlite_column(std::string_view declared_type) {
  return {.type = std::make_shared<backend::SqlType>(
              backend::SqlType{.form = backend::get_sqlite_form(declared_type)})};
}

std::string get_type_signature(const Column& column) {
  std::string signature = column.cast;
  append_field_signature(signature, *column.type);
  return signature;
}

std::string quote_identifier(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace stockade::drain
