#pragma once

// PostgreSQL's text forms of arrays, records, ranges and hstore, which quote their items alike.

#include <string>
#include <string_view>

#include "backend/sql/value.h"

namespace stockade::backend {

void append_quoted_item(std::string& out, std::string_view text);

// Appends one element of an array literal.
void append_array_element(std::string& out, const SqlValue& value);

struct LiteralItem {
  std::string_view raw;  // As written.
  std::string text;      // Without quotes and escapes.
};

// Takes the text up to the first unquoted character of `terminators` from the front of `rest`.
LiteralItem take_literal_item(std::string_view& rest, std::string_view terminators);

// Builds the text form of a one-dimensional array whose delimiter is a comma.
class ArrayText {
 public:
  void add(std::string_view element);
  void add_null() { add_raw("NULL"); }
  void add_raw(std::string_view text);

  // Valid for as long as this is.
  const char* finish();

 private:
  std::string text_ = "{";
};

}  // namespace stockade::backend
