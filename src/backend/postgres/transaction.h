#pragma once

#include "backend/postgres/pool.h"
#include "backend/sql/transaction.h"

namespace stockade::backend::postgres {

// Blocks until it has a connection. BEGIN travels with the first statements.
SqlResult<std::unique_ptr<SqlTransaction>> begin_transaction(std::shared_ptr<Pool> pool,
                                                             base::Duration timeout, Permit& permit);

}  // namespace stockade::backend::postgres
