#include "backend/postgres/json_rows.h"

#include "base/json_writer.h"
#include "base/text.h"

namespace stockade::backend::postgres {
namespace {

// "2024-01-02 03:04:05+01" becomes "2024-01-02T03:04:05+01:00".
void append_timestamp(std::string& out, std::string_view text, bool zoned) {
  const size_t start = out.size();
  base::append_json_string(out, text);
  const size_t space = out.find(' ', start);
  if (space == std::string::npos) return;
  out[space] = 'T';
  const size_t end = std::min(out.find(' ', space), out.size() - 1);  // Before " BC", or the closing quote.
  if (zoned && end >= start + 3 && out[end - 3] != ':') out.insert(end, ":00");
}

// Takes one item of an array or a record from the front of `rest`, and appends it as JSON. Both escape with a
// backslash inside quotes, and a record also doubles its quotes.
void append_item(std::string& out, const Type& type, std::string_view& rest, std::string_view ends,
                 std::string_view null) {
  if (!rest.starts_with('"')) {
    const std::string_view text = rest.substr(0, rest.find_first_of(ends));
    rest.remove_prefix(text.size());
    if (text != null) return append_json_value(out, type, text);
    out += "null";
    return;
  }
  std::string text;
  size_t at = 1;
  for (; at + 1 < rest.size() && (rest[at] != '"' || rest[at + 1] == '"'); ++at) {
    if (rest[at] == '"' || rest[at] == '\\') ++at;
    text += rest[at];
  }
  rest.remove_prefix(std::min(at + 1, rest.size()));
  append_json_value(out, type, text);
}

void append_array(std::string& out, const Type& element, std::string_view rest) {
  rest.remove_prefix(std::min(rest.find('{'), rest.size()));  // Bounds, as in "[0:1]={a,b}".
  const std::string ends{element.delimiter, '}'};
  while (!rest.empty()) {
    const char c = rest.front();
    if (c == '{' || c == '}' || c == element.delimiter) {
      out += c == '{' ? '[' : c == '}' ? ']' : ',';
      rest.remove_prefix(1);
    } else {
      append_item(out, element, rest, ends, "NULL");
    }
  }
}

void append_record(std::string& out, const Type& type, std::string_view text) {
  const size_t start = out.size();
  std::string_view rest = text;
  size_t written = 0;
  for (; written < type.fields.size() && rest.size() > 1; ++written) {
    rest.remove_prefix(1);
    out += written == 0 ? '{' : ',';
    base::append_json_string(out, type.fields[written].name);
    out += ':';
    append_item(out, *type.fields[written].type, rest, ",)", "");
  }
  out += '}';
  if (written == type.fields.size() && rest == ")") return;
  // The type has been altered since it was read from the catalogue.
  out.resize(start);
  base::append_json_string(out, text);
}

// Not NaN or Infinity, for which JSON has no numbers.
bool is_finite_number(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return base::is_digit(c) || c == '.' || c == '-' || c == '+' || c == 'e';
  });
}

}  // namespace

void append_json_value(std::string& out, const Type& type, std::string_view text) {
  using Form = Type::Form;
  switch (type.form) {
    case Form::boolean:
      out += text == "t" ? "true" : "false";
      return;
    case Form::int2:
    case Form::int4:
    case Form::int8:
    case Form::number:
      if (!is_finite_number(text)) break;
      [[fallthrough]];
    case Form::json:
      out += text;
      return;
    case Form::timestamp:
    case Form::timestamptz:
      return append_timestamp(out, text, type.form == Form::timestamptz);
    case Form::array:
      return append_array(out, *type.element, text);
    case Form::record:
      return append_record(out, type, text);
    default:
      break;
  }
  base::append_json_string(out, text);
}

RowWriter::RowWriter(const Types& types, const PGresult* result, int first_column) {
  static const Type unknown;
  for (int index = first_column; index < PQnfields(result); ++index) {
    const auto type = types.find(PQftype(result, index));
    knows_all_types_ &= type != types.end();
    Column& column =
        columns_.emplace_back(Column{.index = index, .type = type != types.end() ? &type->second : &unknown});
    if (index > first_column) column.prefix = ",";
    base::append_json_string(column.prefix, PQfname(result, index));
    column.prefix += ':';
  }
}

void RowWriter::append(std::string& out, const PGresult* result, int row) const {
  out += '{';
  for (const Column& column : columns_) {
    out += column.prefix;
    if (PQgetisnull(result, row, column.index) != 0) {
      out += "null";
    } else {
      append_json_value(out, *column.type, cell(result, row, column.index));
    }
  }
  out += '}';
}

}  // namespace stockade::backend::postgres
