#include "backend/postgres/values.h"

#include <optional>
#include <string>
#include <utility>

#include "backend/sql/integer.h"
#include "backend/values/number.h"

namespace stockade::backend::postgres {
namespace {

std::optional<int64_t> read_integer(Type::Form form, std::string_view text) {
  const auto integer = parse_sql_integer(text);
  if (!integer || form == Type::Form::int8) return integer;
  const bool fits =
      form == Type::Form::int4 ? std::in_range<int32_t>(*integer) : std::in_range<int16_t>(*integer);
  return fits ? integer : std::nullopt;
}

// The server also takes any start of these words that is not ambiguous.
std::optional<bool> read_boolean(std::string_view text) {
  text = base::trim(text);
  const auto starts = [&](std::string_view word, size_t least) {
    return text.size() >= least && base::istarts_with(word, text);
  };
  if (starts("true", 1) || starts("yes", 1) || starts("on", 2) || text == "1") return true;
  if (starts("false", 1) || starts("no", 1) || starts("off", 2) || text == "0") return false;
  return std::nullopt;
}

// The server takes braces around it, and a hyphen after any group of four digits.
std::optional<std::string> read_uuid(std::string_view text) {
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  std::string uuid;
  for (int group = 0; group < 8; ++group) {
    if (group > 0 && text.starts_with('-')) text.remove_prefix(1);
    if (group >= 2 && group <= 5) uuid += '-';
    const std::string digits = base::to_lower(text.substr(0, 4));
    if (digits.size() != 4 || digits.find_first_not_of("0123456789abcdef") != std::string::npos)
      return std::nullopt;
    uuid += digits;
    text.remove_prefix(4);
  }
  return text.empty() ? std::optional(uuid) : std::nullopt;
}

// Nothing if the text is not of the type.
std::optional<std::string> respell(Type::Form form, const std::string& text) {
  if (form == Type::Form::uuid) return read_uuid(text);
  if (form == Type::Form::boolean) {
    const auto truth = read_boolean(text);
    return truth ? std::optional<std::string>(*truth ? "true" : "false") : std::nullopt;
  }
  const auto integer = read_integer(form, text);
  return integer ? std::optional(std::to_string(*integer)) : std::nullopt;
}

}  // namespace

KeyForm get_key_form(const Type& type) {
  if (type.is_integer()) return KeyForm::integer;
  if (type.form == Type::Form::boolean) return KeyForm::boolean;
  return type.form == Type::Form::uuid ? KeyForm::uuid : KeyForm::none;
}

void canonicalize_value(const Type& type, SqlValue& value) {
  if (value.kind == SqlValue::Kind::null || get_key_form(type) == KeyForm::none) return;
  if (auto text = respell(type.form, value.text)) {
    value.kind = SqlValue::Kind::text;
    value.text = std::move(*text);
  }
}

bool is_surely_invalid(const Type& type, const SqlValue& value) {
  if (value.kind == SqlValue::Kind::null || get_key_form(type) == KeyForm::none) return false;
  if (!type.is_integer()) return !respell(type.form, value.text);
  if (value.kind != SqlValue::Kind::number) return !read_integer(type.form, value.text);
  return !read_integer(type.form, normalize_integer(value.text).value_or(""));
}

}  // namespace stockade::backend::postgres
