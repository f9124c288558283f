#pragma once

#include <expected>
#include <string_view>

#include "backend/values/converter.h"
#include "base/text.h"
#include "service/drain/catalog.h"
#include "service/drain/plan.h"

namespace stockade::drain {

// Converts one member of a message. `role` says what its key names, "column" or "key", in the cause of a
// refusal.
inline std::expected<backend::SqlValue, DeliveryResult> encode_value(const base::JsonValue& member,
                                                                     const Column& column,
                                                                     std::string_view role) {
  constexpr size_t max_quoted_bytes = 80;
  auto value = backend::convert_value(member, *column.type);
  if (value) return std::move(*value);
  const backend::ConversionError& error = value.error();
  if (error.is_unknown_field)
    return schema_mismatch(fmt::format("{} \"{}\" {}", role, column.name, error.message));
  return bad_message(fmt::format("{} \"{}\": {}{} {}", role, column.name,
                                 base::printable(member.raw.substr(0, max_quoted_bytes)),
                                 member.raw.size() > max_quoted_bytes ? "..." : "", error.message));
}

}  // namespace stockade::drain
