#pragma once

// The one conversion from a client's or a producer's value to a bound parameter, for SQL routes and drains. A
// value is bound as its producer meant it, or refused.

#include <expected>
#include <string>
#include <utility>

#include "backend/sql/value.h"
#include "backend/values/sql_type.h"
#include "base/error.h"
#include "base/json_reader.h"

namespace stockade::backend {

struct ConversionError {
  ConversionError(base::Error error, bool is_unknown_field = false)
      : message(std::move(error.message)), is_unknown_field(is_unknown_field) {}

  // What would have been guessed or lost. It continues a sentence whose subject is the value, and never
  // quotes it.
  std::string message;
  bool is_unknown_field;  // Of a composite type, so that a migration could make the value valid.
};

template <class T>
using ConversionResult = std::expected<T, ConversionError>;

// The children of `value` need not have been read.
ConversionResult<SqlValue> convert_value(const base::JsonValue& value, const SqlType& type);

// For a type of PostgreSQL's.
ConversionResult<SqlValue> convert_value(const SqlValue& value, const SqlType& type);

// Whether convert_value() could change the text of `value`, or refuse it.
bool needs_conversion(const SqlValue& value, const SqlType& type);

}  // namespace stockade::backend
