#pragma once

#include <cstdint>
#include <string>

namespace stockade::backend {

// A value to bind to a parameter. It never becomes part of a statement's text.
struct SqlValue {
  enum class Kind : char {
    text = 't',     // From a path, query string or header: it is whatever the parameter's type makes of it.
    string = 's',   // A JSON string, unescaped.
    number = 'n',   // A JSON number, with its digits as written.
    boolean = 'b',  // "true" or "false".
    json = 'j',     // A JSON object or array, as written.
    blob = 'x',     // Raw bytes, for SQLite only.
    null = '0',
  };

  Kind kind = Kind::null;
  std::string text;
  // Set by SqlRoute::canonicalize: identifies the parameter types that it assumed.
  uint64_t type_version = 0;

  bool operator==(const SqlValue&) const = default;
};

}  // namespace stockade::backend
