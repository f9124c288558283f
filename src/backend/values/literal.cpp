#include "backend/values/literal.h"

namespace stockade::backend {

void append_quoted_item(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

void append_array_element(std::string& out, const SqlValue& value) {
  if (value.kind == SqlValue::Kind::null) {
    out += "NULL";
  } else {
    append_quoted_item(out, value.text);
  }
}

LiteralItem take_literal_item(std::string_view& rest, std::string_view terminators) {
  LiteralItem item;
  bool is_quoted = false;
  size_t index = 0;
  for (; index < rest.size() && (is_quoted || !terminators.contains(rest[index])); ++index) {
    const bool has_next = index + 1 < rest.size();
    if (has_next && (rest[index] == '\\' || (is_quoted && rest[index] == '"' && rest[index + 1] == '"'))) {
      item.text += rest[++index];
    } else if (rest[index] == '"') {
      is_quoted = !is_quoted;
    } else {
      item.text += rest[index];
    }
  }
  item.raw = rest.substr(0, index);
  rest.remove_prefix(index);
  return item;
}

void ArrayText::add(std::string_view element) {
  add_raw("");
  append_quoted_item(text_, element);
}

void ArrayText::add_raw(std::string_view text) {
  if (text_.size() > 1) text_ += ',';
  text_ += text;
}

const char* ArrayText::finish() {
  text_ += '}';
  return text_.c_str();
}

}  // namespace stockade::backend
