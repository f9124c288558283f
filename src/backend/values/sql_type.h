#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace stockade::backend {

// What reading and writing the text form of a column's or a parameter's type requires.
struct SqlType {
  enum class Form {
    text,  // Any other type of PostgreSQL's: the server parses the text.
    boolean,
    int2,
    int4,
    int8,
    number,
    money,
    uuid,
    json,
    bytea,
    hstore,
    date,
    time,
    timetz,
    timestamp,
    timestamptz,
    interval,
    array,
    range,
    record,
    // SQLite's, by the declared type's affinity. A parameter, or a column with no type, is `sqlite_any`.
    sqlite_any,
    sqlite_text,
    sqlite_numeric,
    sqlite_real,
    sqlite_blob,
  };
  struct Field {
    std::string name;
    const SqlType* type;
  };

  bool is_integer() const { return form == Form::int2 || form == Form::int4 || form == Form::int8; }

  uint32_t oid = 0;
  uint32_t array_oid = 0;  // Of an array of this type, if there is one.
  std::string name;        // As a cast needs it.
  std::string catalog_name;
  char delimiter = ',';      // Between values of this type in an array.
  bool has_default = false;  // Only a domain can.

  // A domain has these from its base type.
  Form form = Form::text;
  const SqlType* element = nullptr;  // Of an array or a range.
  std::vector<Field> fields;
  std::string qualified_base_name;  // With its schema, and with no domain or length.
  uint32_t relation_oid = 0;        // Of a record.
  char decimal_point = '.';         // Of money, under lc_monetary. NUL if the currency has no fraction.
};

// By OID. Types refer to each other by address, which a move of the map keeps and a copy would not.
using SqlTypes = std::unordered_map<uint32_t, SqlType>;

}  // namespace stockade::backend
