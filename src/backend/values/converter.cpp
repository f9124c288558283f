#include "backend/values/converter.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "backend/values/binary.h"
#include "backend/values/datetime.h"
#include "backend/values/duration.h"
#include "backend/values/literal.h"
#include "backend/values/number.h"
#include "backend/values/scanner.h"
#include "base/digest.h"
#include "base/json_writer.h"

namespace stockade::backend {
namespace {

using Form = SqlType::Form;
using JsonType = base::JsonValue::Type;
using ConvertedText = ConversionResult<std::string>;

// Each element takes 80 bytes while it is converted.
constexpr size_t max_json_elements = 4'000'000;

bool is_datetime(Form form) {
  return form == Form::date || form == Form::time || form == Form::timetz || form == Form::timestamp ||
         form == Form::timestamptz;
}

bool is_container(const base::JsonValue& value) {
  return value.type == JsonType::array || value.type == JsonType::object;
}

// Whether the server could misread text of this type.
bool has_checked_text(const SqlType& type) {
  if (type.element != nullptr) return has_checked_text(*type.element);
  return is_datetime(type.form) || type.form == Form::interval || type.form == Form::money ||
         type.form == Form::bytea || std::ranges::any_of(type.fields, [](const SqlType::Field& field) {
           return has_checked_text(*field.type);
         });
}

// The views last until the next call on this thread.
base::Result<base::JsonValue> read_children(std::string_view json) {
  thread_local base::JsonReader reader;
  auto value = reader.read(json, base::JsonReader::max_depth, max_json_elements);
  if (!value) return base::fail("is {}", value.error().message);
  return value;
}

std::string format_bytea(const std::string& bytes) { return "\\x" + base::to_hex(bytes); }

ConvertedText convert_text(std::string_view text, const SqlType& type);
ConvertedText convert_json(const base::JsonValue& value, const SqlType& type);

// Converts the items of an array, range or record literal. Its syntax is left for the server to check.
ConvertedText convert_literal(std::string_view text, const SqlType& type) {
  std::string_view rest = base::trim(text);
  if (type.form == Form::range && base::iequals(rest, "empty")) return std::string(rest);
  const bool is_array = type.form == Form::array;
  const std::string terminators = is_array                   ? std::string{'{', '}', type.element->delimiter}
                                  : type.form == Form::range ? ",)]"
                                                             : ",)";
  // An array's opening brace may follow its bounds, as in "[0:1]={a,b}".
  const size_t opening = is_array ? rest.find('{') : rest.find_first_of("([");
  if (opening == std::string_view::npos) return base::fail("is not a literal of type {}", type.name);
  std::string literal(rest.substr(0, opening + 1));
  rest.remove_prefix(opening + 1);
  for (size_t index = 0; !rest.empty(); ++index) {
    const LiteralItem item = take_literal_item(rest, terminators);
    const SqlType* item_type = index < type.fields.size() ? type.fields[index].type : type.element;
    const bool is_null =
        base::trim(item.raw).empty() || (is_array && base::iequals(base::trim(item.raw), "null"));
    if (is_null || item_type == nullptr || !has_checked_text(*item_type)) {
      literal += item.raw;
    } else if (const auto converted = convert_text(base::trim(item.text), *item_type)) {
      append_quoted_item(literal, *converted);
    } else {
      return converted;
    }
    literal += rest.substr(0, 1);
    rest.remove_prefix(std::min<size_t>(1, rest.size()));
  }
  return literal;
}

ConvertedText convert_text(std::string_view text, const SqlType& type) {
  if (text.contains('\0')) return base::fail("holds a NUL, which PostgreSQL cannot store");
  if (is_datetime(type.form)) return normalize_datetime(text, type.form);
  if (type.form == Form::interval) return normalize_duration(text);
  if (type.form == Form::money) return normalize_money(text, type.decimal_point);
  if (type.form == Form::bytea) return decode_binary_text(text).transform(format_bytea);
  return has_checked_text(type) ? convert_literal(text, type) : std::string(text);
}

ConversionResult<void> append_item(std::string& out, const base::JsonValue& value, const SqlType& type) {
  return convert_json(value, type).transform([&](const std::string& text) { append_quoted_item(out, text); });
}

// A nested JSON array is a further dimension, unless it is a value of the element's type.
bool is_dimension(const base::JsonValue& value, const SqlType& element) {
  if (value.type != JsonType::array) return false;
  if (element.form == Form::bytea)
    return !value.children.empty() && value.children.front().type != JsonType::number;
  return element.form != Form::json && element.form != Form::array && element.form != Form::range;
}

ConvertedText convert_array(const base::JsonValue& array, const SqlType& element) {
  std::string literal = "{";
  for (const base::JsonValue& item : array.children) {
    if (literal.size() > 1) literal += element.delimiter;
    if (item.type == JsonType::null) {
      literal += "NULL";
    } else if (is_dimension(item, element)) {
      auto nested = convert_array(item, element);
      if (!nested) return nested;
      literal += *nested;
    } else if (auto appended = append_item(literal, item, element); !appended) {
      return std::unexpected(std::move(appended.error()));
    }
  }
  return literal += '}';
}

// The field with exactly this name, or else the only one that has it in another letter case.
std::optional<size_t> find_field_index(const SqlType& type, std::string_view name) {
  const auto exact = std::ranges::find(type.fields, name, &SqlType::Field::name);
  if (exact != type.fields.end()) return exact - type.fields.begin();
  const auto matches = [&](const SqlType::Field& field) { return base::iequals(field.name, name); };
  if (std::ranges::count_if(type.fields, matches) != 1) return std::nullopt;
  return std::ranges::find_if(type.fields, matches) - type.fields.begin();
}

ConvertedText convert_record(const base::JsonValue& object, const SqlType& type) {
  std::vector<const base::JsonValue*> members(type.fields.size());
  for (const base::JsonValue& member : object.children) {
    const auto index = find_field_index(type, member.key);
    if (!index) {
      const std::string message = fmt::format("has the key \"{}\", which names no field of its type",
                                              base::printable(member.key.substr(0, 80)));
      return std::unexpected(ConversionError({message}, true));
    }
    if (std::exchange(members[*index], &member) != nullptr) return base::fail("has two keys for one field");
  }
  std::string literal = "(";
  for (size_t index = 0; index < members.size(); ++index) {
    if (index > 0) literal += ',';
    if (members[index] == nullptr || members[index]->type == JsonType::null) continue;
    if (auto appended = append_item(literal, *members[index], *type.fields[index].type); !appended) {
      appended.error().message.insert(
          0, fmt::format("has a field \"{}\" that ", base::printable(members[index]->key)));
      return std::unexpected(std::move(appended.error()));
    }
  }
  return literal += ')';
}

ConvertedText convert_hstore(const base::JsonValue& object) {
  std::vector<std::string_view> keys;
  std::string literal;
  for (const base::JsonValue& member : object.children) {
    if (!keys.empty()) literal += ',';
    keys.push_back(member.key);
    append_quoted_item(literal, member.key);
    literal += "=>";
    if (member.type == JsonType::null) {
      literal += "NULL";
    } else {
      append_quoted_item(literal, member.text);
    }
  }
  std::ranges::sort(keys);
  if (std::ranges::adjacent_find(keys) != keys.end())
    return base::fail("has a key twice, and hstore would drop one");
  return convert_text(literal, {});
}

// `value` is not null, and its children have been read if the type has parts.
ConvertedText convert_json(const base::JsonValue& value, const SqlType& type) {
  if (type.form == Form::json) return std::string(value.raw);
  if (value.type == JsonType::string) return convert_text(value.text, type);
  if (type.is_integer() && value.type == JsonType::number) return normalize_integer(value.text);
  if (is_datetime(type.form)) return base::fail("is not a date or time in a string");
  switch (type.form) {
    case Form::bytea:
      return decode_binary_json(value).transform(format_bytea);
    case Form::array:
      if (value.type != JsonType::array) return base::fail("is not a JSON array");
      return convert_array(value, *type.element);
    case Form::record:
    case Form::hstore:
      if (value.type != JsonType::object) return base::fail("is not a JSON object");
      return type.form == Form::record ? convert_record(value, type) : convert_hstore(value);
    case Form::interval:
      // The server skips punctuation, and would read [90] as 90 seconds.
      if (is_container(value)) return base::fail("is not a duration in a string");
      [[fallthrough]];
    default:
      return convert_text(value.text, type);
  }
}

// SQLite stores any value in any column, so only a loss of digits is refused.
ConversionResult<SqlValue> convert_for_sqlite(const base::JsonValue& value, Form form) {
  using Kind = SqlValue::Kind;
  if (form == Form::sqlite_blob && (value.type == JsonType::string || is_container(value))) {
    auto bytes = is_container(value) ? read_children(value.raw).and_then(decode_binary_json)
                                     : decode_binary_text(value.text);
    if (bytes && value.raw != "{}") return SqlValue{Kind::blob, std::move(*bytes)};
    if (!bytes && !is_container(value) && is_ambiguous_base64(value.text))
      return std::unexpected(bytes.error());
  }
  std::string text(value.text);
  if (value.type == JsonType::boolean) return SqlValue{Kind::boolean, std::move(text)};
  if (is_container(value)) return SqlValue{Kind::json, std::move(text)};
  const bool is_number = value.type == JsonType::number && form != Form::sqlite_text;
  if (form == Form::sqlite_numeric || (is_number && form != Form::sqlite_real)) {
    Scanner scanner{text};
    scanner.take_prefix("-");
    if (!scanner.take_digits().empty() && scanner.rest.empty() && !base::parse_number<int64_t>(text))
      return base::fail("does not fit SQLite's 64-bit integer, and would be rounded");
  }
  return SqlValue{is_number ? Kind::number : Kind::string, std::move(text)};
}

SqlValue make_text_value(std::string text) { return {SqlValue::Kind::text, std::move(text)}; }

}  // namespace

ConversionResult<SqlValue> convert_value(const base::JsonValue& value, const SqlType& type) {
  if (value.type == JsonType::null) return SqlValue{};
  if (type.form >= Form::sqlite_any) return convert_for_sqlite(value, type.form);
  const bool has_parts = type.form == Form::array || type.form == Form::record || type.form == Form::hstore ||
                         type.form == Form::bytea;
  if (!has_parts || !is_container(value)) return convert_json(value, type).transform(make_text_value);
  const auto tree = read_children(value.raw);
  if (!tree) return std::unexpected(tree.error());
  return convert_json(*tree, type).transform(make_text_value);
}

ConversionResult<SqlValue> convert_value(const SqlValue& value, const SqlType& type) {
  using Kind = SqlValue::Kind;
  if (value.kind == Kind::null) return value;
  if (value.kind == Kind::string && type.form == Form::json) {
    SqlValue quoted{Kind::text};
    base::append_json_string(quoted.text, value.text);
    return quoted;
  }
  if (value.kind == Kind::text || value.kind == Kind::string)
    return convert_text(value.text, type).transform(make_text_value);
  const JsonType json_type = value.kind == Kind::number    ? JsonType::number
                             : value.kind == Kind::boolean ? JsonType::boolean
                             : value.text.starts_with('[') ? JsonType::array
                                                           : JsonType::object;
  return convert_value(base::JsonValue{.type = json_type, .text = value.text, .raw = value.text}, type);
}

bool needs_conversion(const SqlValue& value, const SqlType& type) {
  using Kind = SqlValue::Kind;
  if (value.kind == Kind::null) return false;
  const bool is_plain_text =
      value.kind == Kind::text || (value.kind == Kind::string && type.form != Form::json);
  return !is_plain_text || has_checked_text(type);
}

}  // namespace stockade::backend
