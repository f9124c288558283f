// The `table` sink: a message's keys name columns.

#include <algorithm>
#include <map>
#include <unordered_map>

#include "backend/values/literal.h"
#include "base/text.h"
#include "service/drain/catalog.h"
#include "service/drain/plan.h"
#include "service/drain/value_encoding.h"

namespace stockade::drain {
namespace {

using backend::SqlStatement;

// A variable keeps its value through an error, so `place` shows where that struck. Rows that went in are
// rolled back by the next error, which leaves no subtransactions to pile up.
constexpr std::string_view search_program = R"(
  declare {arrays} place int := 1; step int := {stride}; stride_end int := 0; failed int[] := '{{}}';
  begin
    while place <= {count} loop
      begin
        while place <= {count} loop
          if place >= stride_end then step := {stride}; end if;
          {insert};
          place := place + step;
        end loop;
      exception when others then
        if step > 1 then
          step := 1;
          stride_end := place + {stride};
        else
          failed := failed || (place - 1);
          place := place + 1;
        end if;
      end;
    end loop;
    perform set_config('stockade.failed', failed::text, true);
  end)";

std::string quote_literal(std::string_view text) {
  std::string quoted = "E'";
  for (const char c : text) quoted.append(c == '\'' || c == '\\' ? 2 : 1, c);
  return quoted + '\'';
}

class TablePlan final : public Plan {
 public:
  TablePlan(const DrainSettings& settings, backend::BackendKind engine, Table table)
      : table_(std::move(table)),
        sqlite_(engine == backend::BackendKind::sqlite),
        ignore_unknown_(settings.ignore_unknown),
        keep_order_(settings.fifo()) {
    summary = fmt::format("table {}, {} columns", table_.quoted_name, table_.columns.size());
    version = table_.version;
    version_query = table_.version_query;
    for (size_t i = 0; i < table_.columns.size(); ++i) {
      by_name_[table_.columns[i].name] = i;
      const auto [entry, fresh] = by_lower_name_.try_emplace(base::to_lower(table_.columns[i].name), i);
      if (!fresh) entry->second = ambiguous;
    }
  }

  std::expected<Row, DeliveryResult> encode(const Delivery& message,
                                            base::JsonReader& reader) const override {
    const auto object = read_object(message, reader);
    if (!object) return std::unexpected(object.error());
    Row row;
    row.cells.reserve(std::min(object->children.size(), table_.columns.size()));
    for (const base::JsonValue& member : object->children) {
      const size_t index = find_column(member.key);
      if (index == ambiguous) return refuse_key(member, "matches several columns but for letter case");
      if (index == unknown || table_.columns[index].generated) {
        if (ignore_unknown_) continue;
        if (index != unknown) return refuse_key(member, "names a column that the database generates");
        return refuse_key(member,
                          "is unknown: there is no such column; add it, or set ignore_unknown = true");
      }
      auto value = encode_value(member, table_.columns[index], "column");
      if (!value) return std::unexpected(std::move(value.error()));
      row.cells.push_back({index, std::move(*value)});
    }
    if (row.cells.empty() && !object->children.empty()) return schema_mismatch("no key names a column");
    std::ranges::sort(row.cells, {}, &Row::Cell::column);
    if (const auto twice = std::ranges::adjacent_find(row.cells, {}, &Row::Cell::column);
        twice != row.cells.end())
      return bad_message(fmt::format("two keys name column \"{}\"", table_.columns[twice->column].name));
    return row;
  }

  void add_statements(std::span<const Row* const> rows,
                      std::vector<SqlStatement>& statements) const override {
    if (sqlite_) return add_sqlite_inserts(rows, statements);
    for (const auto& group : group_by_shape(rows))
      statements.push_back(postgres_insert(group, "${}::text[]"));
  }

  bool has_statement_for_each_row() const override { return sqlite_; }
  std::span<const Column> get_columns() const override { return table_.columns; }
  const Table* get_table() const override { return &table_; }

  // A DO block takes no parameters, so the values reach it as settings of the transaction.
  std::vector<SqlStatement> search(std::span<const Row* const> rows) const override {
    if (sqlite_) return {};
    const std::vector<Rows> groups = group_by_shape(rows);
    if (groups.size() != 1) return {};
    SqlStatement insert = postgres_insert(groups[0], "values_{}[place : place + step - 1]");
    if (std::ranges::all_of(rows, [](const Row* row) { return row->cells.empty(); })) return {};
    std::string settings = "select set_config('plan_cache_mode', 'force_generic_plan', true)";
    std::string arrays;
    for (size_t n = 1; n <= insert.values.size(); ++n) {
      settings += fmt::format(", set_config('stockade.values_{0}', ${0}, true) is null", n);
      arrays += fmt::format("values_{0} text[] := current_setting('stockade.values_{0}'); ", n);
    }
    const std::string program =
        fmt::format(search_program, fmt::arg("arrays", arrays), fmt::arg("stride", search_stride),
                    fmt::arg("count", rows.size()), fmt::arg("insert", insert.sql));
    return {{std::move(settings), std::move(insert.values)},
            {"do " + quote_literal(program)},
            {"select unnest(current_setting('stockade.failed')::int[])"}};
  }

 private:
  static constexpr size_t unknown = SIZE_MAX;
  static constexpr size_t ambiguous = SIZE_MAX - 1;
  using Rows = std::vector<const Row*>;

  size_t find_column(std::string_view key) const {
    if (const auto exact = by_name_.find(key); exact != by_name_.end()) return exact->second;
    const auto folded = by_lower_name_.find(base::to_lower(key));
    return folded == by_lower_name_.end() ? unknown : folded->second;
  }

  static std::unexpected<DeliveryResult> refuse_key(const base::JsonValue& member, std::string_view why) {
    return schema_mismatch(fmt::format("key \"{}\" {}", base::printable(member.key.substr(0, 80)), why));
  }

  // SQLite runs in this process, so a prepared statement for each row costs no more than one for all.
  void add_sqlite_inserts(std::span<const Row* const> rows, std::vector<SqlStatement>& statements) const {
    const Row* previous = nullptr;
    for (const Row* row : rows) {
      const bool alike = previous != nullptr && std::ranges::equal(row->cells, previous->cells, {},
                                                                   &Row::Cell::column, &Row::Cell::column);
      SqlStatement insert{alike ? statements.back().sql : sqlite_insert(*row)};
      insert.values.reserve(row->cells.size());
      for (const Row::Cell& cell : row->cells) insert.values.push_back(cell.value);
      statements.push_back(std::move(insert));
      previous = row;
    }
  }

  std::string sqlite_insert(const Row& row) const {
    if (row.cells.empty()) return fmt::format("insert into {} default values", table_.quoted_name);
    std::string names;
    std::string values;
    for (size_t i = 0; i < row.cells.size(); ++i) {
      base::append(names, i == 0 ? "" : ", ", quote_identifier(table_.columns[row.cells[i].column].name));
      base::append(values, i == 0 ? "$" : ", $", std::to_string(i + 1));
    }
    return fmt::format("insert into {} ({}) values ({})", table_.quoted_name, names, values);
  }

  // Rows can share a statement if they leave out the same columns, among those that have a default.
  std::vector<Rows> group_by_shape(std::span<const Row* const> rows) const {
    std::vector<Rows> groups;
    std::map<std::vector<size_t>, size_t> group_of_shape;
    std::vector<size_t> shape;
    for (const Row* row : rows) {
      shape.clear();
      for (const Row::Cell& cell : row->cells) {
        if (table_.columns[cell.column].has_default) shape.push_back(cell.column);
      }
      if (keep_order_ && !group_of_shape.contains(shape)) group_of_shape.clear();
      const auto [entry, fresh] = group_of_shape.try_emplace(shape, groups.size());
      if (fresh) groups.emplace_back();
      groups[entry->second].push_back(row);
    }
    return groups;
  }

  // One array for each column. A VALUES list of the same rows costs the server more than twice as much.
  // `array_sql` is how the statement refers to the array of a given number.
  SqlStatement postgres_insert(const Rows& rows, fmt::format_string<size_t> array_sql) const {
    struct Array {
      std::string text;
      size_t length = 0;

      void pad_to(size_t wanted) {
        for (; length < wanted; ++length) text += ",NULL";
      }
    };
    std::vector<Array> arrays(table_.columns.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      for (const Row::Cell& cell : rows[i]->cells) {
        Array& array = arrays[cell.column];
        array.pad_to(i);
        backend::append_array_element(array.text += ',', cell.value);
        ++array.length;
      }
    }

    SqlStatement insert;
    std::string names;
    std::string values;
    for (size_t column = 0; column < arrays.size(); ++column) {
      Array& array = arrays[column];
      if (array.length == 0) continue;
      array.pad_to(rows.size());
      array.text.front() = '{';
      insert.values.push_back(text_value(std::move(array.text += '}')));
      const char* comma = names.empty() ? "" : ", ";
      base::append(names, comma, quote_identifier(table_.columns[column].name));
      base::append(values, comma, "unnest(", fmt::format(array_sql, insert.values.size()),
                   ")::", table_.columns[column].cast);
    }
    if (names.empty()) {
      return {fmt::format("insert into {} select from generate_series(1, $1::int)", table_.quoted_name),
              {text_value(std::to_string(rows.size()))}};
    }
    insert.sql = fmt::format("insert into {} ({}) select {}", table_.quoted_name, names, values);
    return insert;
  }

  const Table table_;
  const bool sqlite_;
  const bool ignore_unknown_;
  const bool keep_order_;
  std::unordered_map<std::string_view, size_t> by_name_;
  std::unordered_map<std::string, size_t> by_lower_name_;
};

}  // namespace

backend::SqlResult<PlanRef> plan_table(const DrainSettings& settings, backend::BackendKind engine,
                                       backend::SqlTransaction& transaction) {
  auto table = load_table(settings.table, engine, transaction);
  if (!table) return std::unexpected(std::move(table.error()));
  return std::make_shared<TablePlan>(settings, engine, std::move(*table));
}

}  // namespace stockade::drain
