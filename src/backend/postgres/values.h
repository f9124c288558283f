#pragma once

#include "backend/postgres/types.h"
#include "backend/sql/value.h"
#include "backend/values/literal.h"

namespace stockade::backend::postgres {

// The types whose values have one canonical spelling.
enum class KeyForm { none, integer, boolean, uuid };
KeyForm get_key_form(const Type& type);

// Gives a valid value of such a type that spelling, and the kind `text`. It leaves any other value as it is.
void canonicalize_value(const Type& type, SqlValue& value);

// For the types that keys usually have. A bad one would otherwise spoil a whole batch.
bool is_surely_invalid(const Type& type, const SqlValue& value);

inline const char* bound_text(const SqlValue& value) {
  return value.kind == SqlValue::Kind::null ? nullptr : value.text.c_str();
}

}  // namespace stockade::backend::postgres
