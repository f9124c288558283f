#pragma once

#include <span>
#include <string_view>

#include "backend/postgres/types.h"

namespace stockade::backend::postgres {

// What the wrapped query's error says when a definition has changed since it was shown to be safe.
inline constexpr std::string_view definitions_changed = "stockade: definitions changed";

// Turns a query for one request into a query for many. Each parameter becomes an array with an element for
// each request. Three more follow: the array 1..n, and the `names` and `version` of its Volatility. The first
// column of a row is the number of its request. The error says why there is no such query.
base::Result<Sql> wrap_query(std::string_view sql, std::span<const Type* const> parameters);

}  // namespace stockade::backend::postgres
