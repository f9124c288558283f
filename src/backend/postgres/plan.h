#pragma once

#include <memory>
#include <optional>

#include "backend/postgres/types.h"
#include "backend/postgres/volatility.h"
#include "backend/sql/route.h"

namespace stockade::backend::postgres {

// What the database has told us about a route's statement. It never changes; a new inspection makes another.
struct Plan {
  base::Instant inspected;
  Sql single;
  // The same, parsed and planned for each request: see parameter_uses.h. A write always runs this, with no
  // fixed parameter types: after a change from integer to text, an integer parameter would store "007" as
  // "7".
  Sql replanned;
  std::optional<std::string> computation;  // Why every request needs that.
  Types types;
  std::vector<const Type*> parameters;
  // The parameters and columns. While it stays the same, so can the prepared statements.
  std::string signature;
  // Differs between plans that canonicalize a parameter differently.
  uint64_t canonicalization_signature = 0;

  // A read that reaches nothing volatile, and so leaves nothing behind in the session.
  bool pure = false;
  Volatility volatility;
  Determinism determinism = Determinism::unknown;
  std::optional<Sql> wrapped;
  std::string why_not_wrapped;
};

// Blocks, and runs nothing of the route's own. Prepared statements of `previous` are kept if they still fit.
SqlResult<std::shared_ptr<const Plan>> inspect(Session& session, base::Duration timeout,
                                               const SqlRouteSettings& route, const Plan* previous);

}  // namespace stockade::backend::postgres
