#pragma once

#include <vector>

#include "backend/postgres/oids.h"
#include "backend/postgres/session.h"
#include "backend/values/sql_type.h"

namespace stockade::backend::postgres {

using Type = SqlType;
using Types = SqlTypes;

// Reads these types, and all that they are made of, from the catalogue.
SqlResult<Types> load_types(Session& session, base::Duration timeout, const std::vector<Oid>& oids);

}  // namespace stockade::backend::postgres
