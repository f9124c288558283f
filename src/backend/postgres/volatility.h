#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "backend/postgres/types.h"

namespace stockade::backend::postgres {

struct Volatility {
  std::optional<std::string> objection;  // The first reason found against sharing.
  // Without one: the names that led somewhere, as an array, and their `definitions_version` at the time.
  std::string names;
  std::string version;
};

// Requests can share a statement only if nothing that it runs has an effect or changes from call to call:
// set_config would leak from one request into the next, and a random value could be drawn once for all.
//
// This follows every name in `sql`, and those of `types`, through views, row security policies, domains,
// operators, casts, aggregates and the bodies of functions, as a function's own claim to be stable is not
// enforced. A name stands for everything so called in any schema, which can only err towards caution.
SqlResult<Volatility> find_volatility(Session& session, base::Duration timeout, std::string_view sql,
                                      const Types& types);

// An expression that changes whenever a view, policy or function under one of these names does: the sum of
// the transactions that wrote them. `names` is a parameter, such as "$1".
std::string definitions_version(std::string_view names);

}  // namespace stockade::backend::postgres
