#include "backend/values/type_catalog.h"

#include <map>

#include "backend/values/literal.h"
#include "base/text.h"

namespace stockade::backend {
namespace {

enum TypeQueryColumn {
  oid_column,
  array_oid_column,
  name_column,
  catalog_name_column,
  qualified_name_column,
  delimiter_column,
  has_default_column,
  input_function_column,
  base_oid_column,
  element_oid_column,
  relation_oid_column,
  money_sample_column,
  field_name_column,
  field_oid_column,
};

// A type's input function defines its text form, and unlike an OID it also identifies an extension's type.
SqlType::Form find_form(std::string_view input_function) {
  using enum SqlType::Form;
  static const std::map<std::string_view, SqlType::Form> forms{{"boolin", boolean},
                                                               {"int2in", int2},
                                                               {"int4in", int4},
                                                               {"int8in", int8},
                                                               {"float4in", number},
                                                               {"float8in", number},
                                                               {"numeric_in", number},
                                                               {"cash_in", money},
                                                               {"uuid_in", uuid},
                                                               {"json_in", json},
                                                               {"jsonb_in", json},
                                                               {"byteain", bytea},
                                                               {"hstore_in", hstore},
                                                               {"date_in", date},
                                                               {"time_in", time},
                                                               {"timetz_in", timetz},
                                                               {"timestamp_in", timestamp},
                                                               {"timestamptz_in", timestamptz},
                                                               {"interval_in", interval},
                                                               {"range_in", range}};
  const auto found = forms.find(input_function);
  return found == forms.end() ? text : found->second;
}

// `sample` is 1.5 as money: "$1.50", "1,50 €", or "￥2".
char find_decimal_point(std::string_view sample) {
  const size_t one = sample.find('1');
  return one != std::string_view::npos && one + 2 < sample.size() && sample[one + 2] == '5' ? sample[one + 1]
                                                                                            : '\0';
}

void inherit_from_base(SqlType& domain, const SqlType& base_type) {
  domain.form = base_type.form;
  domain.element = base_type.element;
  domain.fields = base_type.fields;
  domain.qualified_base_name = base_type.qualified_base_name;
  domain.relation_oid = base_type.relation_oid;
  domain.decimal_point = base_type.decimal_point;
}

}  // namespace

std::string_view get_type_query() {
  return R"(
    with recursive requested(oid) as (
      select unnest($1::oid[])
      union
      select part from requested join pg_type t using (oid), lateral (
        values (t.typbasetype), (t.typelem)
        union all select rngsubtype from pg_range where rngtypid = t.oid
        union all select atttypid from pg_attribute where attrelid = t.typrelid and attnum > 0) parts(part))
    select t.oid, t.typarray, format_type(t.oid, -1), t.typname,
           format('%s.%I', t.typnamespace::regnamespace, t.typname), t.typdelim, t.typdefault is not null,
           (select proname from pg_proc where oid = t.typinput), t.typbasetype,
           case when t.typoutput = 'array_out'::regproc then t.typelem
                else (select rngsubtype from pg_range where rngtypid = t.oid) end,
           t.typrelid, case when t.oid = 'money'::regtype then 1.5::money::text end, a.attname, a.atttypid
    from requested join pg_type t using (oid)
    left join pg_attribute a on a.attrelid = t.typrelid and a.attnum > 0 and not a.attisdropped
    order by t.oid, a.attnum)";
}

std::string format_oid_array(std::span<const uint32_t> oids) {
  ArrayText array;
  for (const uint32_t oid : oids) array.add_raw(base::Digits(oid));
  return array.finish();
}

SqlTypes build_types(int row_count, const std::function<std::string_view(int row, int column)>& get_cell) {
  SqlTypes types;
  std::unordered_map<uint32_t, uint32_t> base_oids;
  for (int row = 0; row < row_count; ++row) {
    const auto get_text = [&](TypeQueryColumn column) { return get_cell(row, column); };
    const auto get_oid = [&](TypeQueryColumn column) {
      return base::parse_number<uint32_t>(get_text(column)).value_or(0);
    };
    SqlType& type = types[get_oid(oid_column)];
    type.oid = get_oid(oid_column);
    type.array_oid = get_oid(array_oid_column);
    type.name = get_text(name_column);
    type.catalog_name = get_text(catalog_name_column);
    type.qualified_base_name = get_text(qualified_name_column);
    type.delimiter = get_text(delimiter_column).empty() ? ',' : get_text(delimiter_column).front();
    type.has_default = get_text(has_default_column) == "t";
    type.relation_oid = get_oid(relation_oid_column);
    type.form = find_form(get_text(input_function_column));
    if (type.form == SqlType::Form::money)
      type.decimal_point = find_decimal_point(get_text(money_sample_column));
    if (const uint32_t base_oid = get_oid(base_oid_column); base_oid != 0) base_oids[type.oid] = base_oid;
    if (const uint32_t element_oid = get_oid(element_oid_column); element_oid != 0) {
      type.element = &types[element_oid];
      if (type.form != SqlType::Form::range) type.form = SqlType::Form::array;
    }
    if (const uint32_t field_oid = get_oid(field_oid_column); field_oid != 0) {
      type.form = SqlType::Form::record;
      type.fields.push_back({std::string(get_text(field_name_column)), &types[field_oid]});
    }
  }
  for (auto [domain, root] : base_oids) {
    while (base_oids.contains(root)) root = base_oids[root];
    inherit_from_base(types[domain], types[root]);
  }
  return types;
}

// SQLite's own rules for a column's affinity, in its order.
SqlType::Form get_sqlite_form(std::string_view declared_type) {
  using enum SqlType::Form;
  const std::string name = base::to_lower(declared_type);
  if (name.contains("int")) return sqlite_numeric;
  if (name.contains("char") || name.contains("clob") || name.contains("text")) return sqlite_text;
  if (name.contains("blob")) return sqlite_blob;
  if (name.empty() || name == "any") return sqlite_any;
  return name.contains("real") || name.contains("floa") || name.contains("doub") ? sqlite_real
                                                                                 : sqlite_numeric;
}

}  // namespace stockade::backend
